// score MODEL.gguf TEXT DEVICE ATTENTION CACHE_TYPE
//
// Prints the log-probability of each token of the text but the first. Most go in as prompts,
// and the last few one by one, as when generating. ATTENTION is "flash" or "plain".

#include <llama.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <string_view>
#include <vector>

namespace {

constexpr int kContext = 4096;
constexpr int kPrompt = 256;
constexpr int kSingly = 8;

double log_probability(const float* logits, int count, llama_token token) {
  const float top = *std::max_element(logits, logits + count);
  double sum = 0;
  for (int i = 0; i < count; ++i) sum += std::exp(logits[i] - top);
  return logits[token] - top - std::log(sum);
}

bool score(llama_context* context, const std::vector<llama_token>& tokens, int first, int count) {
  std::vector<llama_token> part(&tokens[first], &tokens[first] + count);
  std::vector<int8_t> wanted(count, 1);
  llama_batch batch = llama_batch_get_one(part.data(), count);
  batch.logits = wanted.data();
  if (llama_decode(context, batch) != 0) return false;
  const int words = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  for (int i = 0; i < count; ++i) {
    const float* logits = llama_get_logits_ith(context, i);
    std::printf("%.6f\n", log_probability(logits, words, tokens[first + i + 1]));
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const std::string_view text = argv[2];
  const std::string_view device = argv[3];
  ggml_backend_load_all();
  ggml_backend_dev_t devices[2] = {};
  if (device != "CPU" && !(devices[0] = ggml_backend_dev_by_name(argv[3]))) return 1;
  llama_model_params model_params = llama_model_default_params();
  model_params.devices = devices;
  llama_model* model = llama_model_load_from_file(argv[1], model_params);
  if (!model) return 1;

  llama_context_params params = llama_context_default_params();
  params.n_ctx = kContext;
  params.n_batch = params.n_ubatch = kPrompt;
  params.n_threads = params.n_threads_batch = 2;
  params.flash_attn_type = std::string_view(argv[4]) == "flash" ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                                : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  params.type_k = params.type_v =
      std::string_view(argv[5]) == "q8_0" ? GGML_TYPE_Q8_0 : GGML_TYPE_F16;
  llama_context* context = llama_init_from_model(model, params);
  std::vector<llama_token> tokens(kContext);
  const int count = llama_tokenize(llama_model_get_vocab(model), text.data(), text.size(),
                                   tokens.data(), kContext, true, false);
  bool works = context && count > 1;
  for (int next = 0, size = 0; works && next < count - 1; next += size) {
    size = std::clamp(count - 1 - kSingly - next, 1, kPrompt);
    works = score(context, tokens, next, size);
  }
  llama_free(context);
  llama_model_free(model);
  return works ? 0 : 1;
}
