// logits MODEL.gguf DEVICE LAYERS OUT
//
// Feeds a model two sequences, in batches of many forms, and writes every token's logits to OUT as
// f32. The device gets the last LAYERS layers, the output's included. llama.cpp's log goes to
// stdout.

#include <llama.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <random>
#include <string_view>

namespace {

constexpr int kSequences = 2;
constexpr int kMostTokens = 64;
/// Tokens that a recurrent state can be taken back by, if the architecture has a way to.
constexpr int kRollback = 2;

class Feeder {
 public:
  Feeder(llama_context* context, const char* path)
      : context_(context), out_(path, std::ios::binary) {}

  /// One batch, with so many more tokens of each sequence.
  bool feed(const std::array<int, kSequences>& counts) {
    const int words = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context_)));
    llama_batch batch = llama_batch_init(kMostTokens, 0, 1);
    for (int sequence = 0; sequence < kSequences; ++sequence) {
      for (int added = 0; added < counts[sequence]; ++added) {
        const int i = batch.n_tokens++;
        batch.token[i] = random_() % words;
        batch.pos[i] = length_of(sequence) + added;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = sequence;
        batch.logits[i] = true;
      }
    }
    const bool works = llama_decode(context_, batch) == 0;
    for (int i = 0; works && i < batch.n_tokens; ++i)
      out_.write(reinterpret_cast<char*>(llama_get_logits_ith(context_, i)), words * sizeof(float));
    llama_batch_free(batch);
    return works && out_.flush();
  }

  bool roll_back(int sequence) {
    return llama_n_rs_seq(context_) == 0 || cut(sequence, length_of(sequence) - kRollback);
  }
  bool cut(int sequence, int length) {
    return llama_memory_seq_rm(llama_get_memory(context_), sequence, length, -1);
  }

 private:
  int length_of(int sequence) const {
    return llama_memory_seq_pos_max(llama_get_memory(context_), sequence) + 1;
  }

  llama_context* context_;
  std::ofstream out_;
  std::minstd_rand random_;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  llama_log_set([](ggml_log_level, const char* text, void*) { std::fputs(text, stdout); }, nullptr);
  ggml_backend_load_all();
  ggml_backend_dev_t devices[2] = {};
  if (std::string_view(argv[2]) != "CPU" && !(devices[0] = ggml_backend_dev_by_name(argv[2])))
    return 1;
  llama_model_params model_params = llama_model_default_params();
  model_params.devices = devices;
  model_params.n_gpu_layers = std::atoi(argv[3]);
  llama_model* model = llama_model_load_from_file(argv[1], model_params);
  if (!model) return 1;

  llama_context_params params = llama_context_default_params();
  params.n_seq_max = kSequences;
  params.n_rs_seq = kRollback;
  params.n_batch = params.n_ubatch = kMostTokens;
  params.n_threads = params.n_threads_batch = 2;
  // Nothing is rounded to f16, which could tip the choice between two experts.
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  params.type_k = params.type_v = GGML_TYPE_F32;
  llama_context* context = llama_init_from_model(model, params);
  Feeder feeder(context, argv[4]);
  const bool works = context && feeder.feed({57, 0}) && feeder.feed({0, 20}) &&
                     feeder.feed({1, 0}) && feeder.feed({1, 1}) && feeder.feed({1, 1}) &&
                     feeder.feed({5, 9}) && feeder.roll_back(0) && feeder.feed({1, 0}) &&
                     feeder.cut(1, 0) && feeder.feed({3, 3}) && feeder.feed({0, 1});
  llama_free(context);
  llama_model_free(model);
  return works ? 0 : 1;
}
