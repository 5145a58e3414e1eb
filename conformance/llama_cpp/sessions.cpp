// sessions DEVICE MODEL.gguf OTHER.gguf LORA.gguf ATTENTION CACHE_TYPE
//
// Does to a model what llama.cpp's tools do between batches. After each thing it prints a line:
// a name, a colon and the logits that follow. ATTENTION is "flash" or "plain".

#include <llama.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using Floats = std::vector<float>;
using Model = std::unique_ptr<llama_model, decltype(&llama_model_free)>;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "could not %s\n", what);
  std::exit(1);
}

void print(const char* name, const Floats& values) {
  std::printf("%s:", name);
  for (const float value : values) std::printf(" %.9g", value);
  std::puts("");
}

class Session {
 public:
  Session(const Model& model, const llama_context_params& params)
      : context_(llama_init_from_model(model.get(), params)),
        words_(llama_vocab_n_tokens(llama_model_get_vocab(model.get()))) {
    require(context_, "make a context");
  }
  Session(const Session&) = delete;
  ~Session() { llama_free(context_); }

  operator llama_context*() const { return context_; }
  llama_memory_t memory() const { return llama_get_memory(context_); }

  /// The logits after a prompt of that length, and after each of three more tokens.
  Floats go_on(int length, int sequence = 0) {
    Floats logits;
    for (const int count : {length, 1, 1, 1}) {
      llama_batch batch = llama_batch_init(count, 0, 1);
      for (int& i = batch.n_tokens; i < count; ++i) {
        batch.pos[i] = llama_memory_seq_pos_max(memory(), sequence) + 1 + i;
        batch.token[i] = (batch.pos[i] * 37 + sequence) % words_;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = sequence;
        batch.logits[i] = i == count - 1;
      }
      require(llama_decode(context_, batch) == 0, "decode");
      llama_batch_free(batch);
      const float* last = llama_get_logits_ith(context_, -1);
      logits.insert(logits.end(), last, last + words_);
    }
    return logits;
  }

 private:
  llama_context* context_;
  int words_;
};

void edit_the_cache(const Model& model, const llama_context_params& params) {
  Session session(model, params);
  print("a prompt of several batches", session.go_on(300));
  require(llama_memory_seq_rm(session.memory(), 0, 4, 100), "drop tokens");
  llama_memory_seq_add(session.memory(), 0, 100, -1, -96);
  print("a context shift", session.go_on(1));
  llama_memory_seq_cp(session.memory(), 0, 1, -1, -1);
  print("a copied sequence", session.go_on(2, 1));

  std::vector<uint8_t> state(llama_state_get_size(session));
  state.resize(llama_state_get_data(session, state.data(), state.size()));
  llama_memory_clear(session.memory(), true);
  print("a cleared cache", session.go_on(5));
  Session second(model, params);
  for (Session* each : {&session, &second})
    require(llama_state_set_data(*each, state.data(), state.size()) > 0, "restore a state");
  print("a restored state", session.go_on(1));

  Floats beside;
  std::thread thread([&] { beside = second.go_on(7); });
  print("one of two contexts at once", session.go_on(7, 1));
  thread.join();
  print("the other", beside);
}

void adapt(const Model& model, const llama_context_params& params, const char* path) {
  Session session(model, params);
  session.go_on(5);
  llama_adapter_lora* lora = llama_adapter_lora_init(model.get(), path);
  for (float scale : {1.0F, -0.5F}) {
    require(lora && llama_set_adapters_lora(session, &lora, 1, &scale) == 0, "apply a LoRA");
    print(scale > 0 ? "a LoRA" : "a LoRA at another scale", session.go_on(5));
  }
  llama_set_adapters_lora(session, nullptr, 0, nullptr);
  llama_adapter_lora_free(lora);
  print("a LoRA that is gone", session.go_on(5));

  const int width = llama_model_n_embd(model.get());
  for (const float push : {0.5F, -0.5F}) {
    const Floats vector(width, push);
    require(llama_set_adapter_cvec(session, vector.data(), width, width, 1, 1) == 0, "steer");
    print(push > 0 ? "a control vector" : "another in its place", session.go_on(5));
  }
}

/// As llama-imatrix does, it stops after each product of weights, and reads what they multiplied.
void watch(const Model& model, llama_context_params params) {
  Floats seen;
  params.cb_eval_user_data = &seen;
  params.cb_eval = [](ggml_tensor* node, bool is_asking, void* seen) {
    if (is_asking) return node->op == GGML_OP_MUL_MAT && node->src[0]->op == GGML_OP_NONE;
    const auto* first = static_cast<const float*>(node->src[1]->data);
    Floats& all = *static_cast<Floats*>(seen);
    all.insert(all.end(), first, first + ggml_nelements(node->src[1]));
    return true;
  };
  print("a watched graph", Session(model, params).go_on(5));
  print("what the watcher saw", seen);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 7) return 2;
  ggml_backend_load_all();
  ggml_backend_dev_t devices[2] = {};
  if (std::string_view(argv[1]) != "CPU" && !(devices[0] = ggml_backend_dev_by_name(argv[1])))
    return 1;
  const auto load = [&](const char* path, llama_load_mode mode) {
    llama_model_params params = llama_model_default_params();
    params.devices = devices;
    params.load_mode = mode;
    Model model(llama_model_load_from_file(path, params), llama_model_free);
    require(model != nullptr, "load a model");
    return model;
  };

  llama_context_params params = llama_context_default_params();
  params.n_seq_max = 2;
  params.n_ctx = 1024;
  params.n_ubatch = 128;
  params.n_threads = 1;
  params.n_threads_batch = 2;
  params.flash_attn_type = std::string_view(argv[5]) == "flash" ? LLAMA_FLASH_ATTN_TYPE_ENABLED
                                                                : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  for (const ggml_type type : {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_Q8_0}) {
    if (std::string_view(argv[6]) == ggml_type_name(type)) params.type_k = params.type_v = type;
  }

  {
    const Model model = load(argv[2], LLAMA_LOAD_MODE_MMAP);
    edit_the_cache(model, params);
    adapt(model, params, argv[4]);
    watch(model, params);
  }
  // Each is likely to lie where the last one did.
  print("another mapped model", Session(load(argv[3], LLAMA_LOAD_MODE_MMAP), params).go_on(5));
  print("a model that is read", Session(load(argv[2], LLAMA_LOAD_MODE_NONE), params).go_on(5));
  params.offload_kqv = false;
  print("a cache on ggml's CPU", Session(load(argv[3], LLAMA_LOAD_MODE_NONE), params).go_on(5));
}
