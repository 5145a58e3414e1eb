// graphs DEVICE
//
// Runs small graphs that use memory in ways which ggml's tester does not. For each it prints a
// line: a name, a colon and the result.

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kSize = 32;

ggml_context_ptr make_context() { return ggml_context_ptr(ggml_init({1 << 20, nullptr, true})); }

void fill(ggml_tensor* tensor, float seed) {
  std::vector<float> values(ggml_nelements(tensor));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(seed * (i + 1));
  ggml_backend_tensor_set(tensor, values.data(), 0, ggml_nbytes(tensor));
}

struct Weights {
  Weights(ggml_backend_t backend, float seed)
      : buffer(ggml_backend_alloc_ctx_tensors(context.get(), backend)) {
    ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    fill(matrix, seed);
  }

  ggml_context_ptr context = make_context();
  ggml_tensor* matrix = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, kSize, kSize);
  ggml_backend_buffer_ptr buffer;
};

/// A graph of one input. ggml's scheduler cuts it up, and reuses the memory of its results.
class Graph {
 public:
  template <class Build>
  Graph(std::vector<ggml_backend_t> backends, const Build& build)
      : scheduler_(ggml_backend_sched_new(backends.data(), nullptr, backends.size(),
                                          GGML_DEFAULT_GRAPH_SIZE, false, false)) {
    ggml_set_input(input_);
    result_ = build(context_.get(), input_);
    ggml_build_forward_expand(graph_, result_);
    for (int i = 0; i < ggml_graph_n_nodes(graph_); ++i) {
      ggml_tensor* node = ggml_graph_node(graph_, i);
      if (ggml_backend_supports_op(backends[0], node))
        ggml_backend_sched_set_tensor_backend(scheduler_.get(), node, backends[0]);
    }
    if (!ggml_backend_sched_alloc_graph(scheduler_.get(), graph_)) std::exit(1);
  }

  void run(const char* name) {
    fill(input_, 0.3F);
    const ggml_status status = ggml_backend_sched_graph_compute(scheduler_.get(), graph_);
    std::printf("%s:", name);
    for (int64_t i = 0; i < ggml_nelements(result_); ++i) {
      const float value = static_cast<const float*>(result_->data)[i];
      std::printf(" %.9g", status == GGML_STATUS_SUCCESS ? value : NAN);
    }
    std::puts("");
  }

 private:
  ggml_context_ptr context_ = make_context();
  ggml_cgraph* graph_ = ggml_new_graph(context_.get());
  ggml_tensor* input_ = ggml_new_tensor_2d(context_.get(), GGML_TYPE_F32, kSize, kSize);
  ggml_tensor* result_;
  ggml_backend_sched_ptr scheduler_;
};

/// An op that only ggml's CPU has.
ggml_tensor* on_the_cpu(ggml_context* context, ggml_tensor* x) {
  const auto copy = [](ggml_tensor* to, const ggml_tensor* from, int, int, void*) {
    ggml_backend_tensor_copy(from, to);
  };
  return ggml_map_custom1(context, x, copy, 1, nullptr);
}

void copy_first(ggml_tensor* to, const ggml_tensor* first, const ggml_tensor*, int, int, void*) {
  ggml_backend_tensor_copy(first, to);
}

void change_weights(const std::vector<ggml_backend_t>& backends) {
  for (const float seed : {1.0F, 2.0F}) {
    const Weights weights(backends[0], seed);
    Graph product(backends, [&](ggml_context* context, ggml_tensor* x) {
      return ggml_mul_mat(context, weights.matrix, x);
    });
    product.run(seed == 1 ? "weights" : "weights in place of freed ones");
    if (seed == 1) continue;
    fill(weights.matrix, 3);
    product.run("weights that were set again");

    // This is how some programs merge a LoRA.
    Graph merge(backends, [&](ggml_context* context, ggml_tensor* x) {
      return ggml_mul_mat(context, ggml_add_inplace(context, weights.matrix, x), x);
    });
    merge.run("a graph that writes to weights");
    product.run("weights that it wrote to");
    merge.run("that graph again");
    product.run("weights that it wrote to again");
  }
}

void share_memory(const std::vector<ggml_backend_t>& backends) {
  Graph(backends, [](ggml_context* context, ggml_tensor* x) {
    ggml_tensor* early = ggml_mul_mat(context, x, x);
    ggml_tensor* y = ggml_add_inplace(context, early, on_the_cpu(context, early));
    for (int i = 0; i < 2; ++i) y = ggml_mul_mat(context, y, y);
    return y;
  }).run("a result in memory that an earlier part had");

  Graph(backends, [](ggml_context* context, ggml_tensor* x) {
    ggml_tensor* y = ggml_neg(context, x);
    return ggml_cont(context, ggml_view_3d(context, y, 4, 3, 2, 0, y->nb[1], y->nb[0]));
  }).run("a view that repeats rows");

  Graph(backends, [](ggml_context* context, ggml_tensor* x) {
    return ggml_cast(context, ggml_cast(context, x, GGML_TYPE_F16), GGML_TYPE_F32);
  }).run("a cast that nothing uses");

  Graph(backends, [](ggml_context* context, ggml_tensor* x) {
    ggml_tensor* unread = ggml_neg(context, on_the_cpu(context, x));
    ggml_tensor* no_rows = ggml_view_1d(context, ggml_cast(context, unread, GGML_TYPE_I32), 0, 0);
    ggml_tensor* nothing = ggml_get_rows(context, unread, no_rows);
    return ggml_map_custom2(context, x, nothing, copy_first, 1, nullptr);
  }).run("a part that only an empty tensor reads");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  ggml_backend_load_all();
  const ggml_backend_ptr device(ggml_backend_init_by_name(argv[1], nullptr));
  const ggml_backend_ptr cpu(ggml_backend_init_by_name("CPU", nullptr));
  if (!device) return 1;
  change_weights({device.get(), cpu.get()});
  share_memory({device.get(), cpu.get()});
}
