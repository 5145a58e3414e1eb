#include "devices/cuda/cudnn.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/strides.h"
#include "devices/cuda/stream.h"

namespace pippin::cuda {
namespace {

constexpr size_t kMaxPlans = 2048;
/// The first version in which attention is one operation.
constexpr size_t kAttentionVersion = 91301;
/// cuDNN compiles attention for each shape. With fewer queries the call is likely a step of
/// decoding, whose keys grow on every call.
constexpr int64_t kMinQueries = 32;

/// cuDNN has no conv along one axis, so that gets a second.
Extents at_least(size_t rank, Extents values, int64_t filler) {
  if (values.size() < rank) values.push_back(filler);
  return values;
}

/// The operand, if it is dense and channels-last. cuDNN tells a layout by its strides, even those
/// of axes with one element.
std::optional<gpu::Operand> channels_last(gpu::Operand operand) {
  operand.shape = at_least(4, operand.shape, 1);
  operand.strides = at_least(4, operand.strides, 1);
  int64_t stride = 1;
  const auto follows = [&](size_t axis) {
    const bool holds = operand.shape[axis] == 1 || operand.strides[axis] == stride;
    operand.strides[axis] = std::exchange(stride, stride * operand.shape[axis]);
    return holds;
  };
  bool holds = follows(1);
  for (size_t axis = operand.shape.size() - 1; axis > 1; --axis) holds &= follows(axis);
  return follows(0) && holds ? std::optional(operand) : std::nullopt;
}

/// The operand, if each row is dense and starts on 16 bytes.
std::optional<gpu::Operand> in_aligned_rows(gpu::Operand operand) {
  constexpr int64_t kElements = 8;
  auto& [dtype, shape, strides, alignment] = operand;
  if (dtype == DType::f32 || alignment < 16 || shape[3] % kElements != 0 || strides[3] != 1)
    return std::nullopt;
  const int64_t span = round_up(reach(shape, strides).end, kElements);
  for (int axis = 0; axis < 3; ++axis) {
    if (shape[axis] == 1) strides[axis] = span;
    if (strides[axis] <= 0 || strides[axis] % kElements != 0) return std::nullopt;
  }
  return operand;
}

}  // namespace

class Dnn::Operation final : public gpu::Routine {
 public:
  Operation(const Dnn& dnn, Request request, std::shared_ptr<const CudnnPlan> plan)
      : dnn_(dnn), request_(std::move(request)), plan_(std::move(plan)) {}

  std::string contest() const override {
    if (is_left_out("contests")) return {};
    return text("{} by cuDNN {}", request_.problem, dnn_.api_.cudnnGetVersion.unchecked());
  }
  bool may_lose_to_generated() const override { return true; }
  int64_t scratch_bytes() const override { return plan_->scratch_bytes(); }

  std::unique_ptr<const gpu::Routine> runner_up() const override {
    const PrimaryContext::Scope scope(dnn_.context_);
    try {
      return dnn_.routine_for({request_.problem, request_.describe, plan_->engine() + 1});
    } catch (const Error&) {  // No other engine will do.
      return nullptr;
    }
  }

  void run(gpu::Queue& queue, std::span<const gpu::Pointer> tensors,
           gpu::Pointer scratch) const override {
    auto& owner = static_cast<Stream&>(queue);
    owner.submit([&](CUstream stream) {
      if (!owner.cudnn_handle()) {
        auto handle = make(dnn_.api_.cudnnCreate, dnn_.api_.cudnnDestroy);
        dnn_.api_.cudnnSetStream(handle.get(), stream);
        owner.cudnn_handle() = dnn_.context_.hold(std::move(handle));
      }
      plan_->run(owner.cudnn_handle().get(), tensors, scratch);
    });
  }

 private:
  const Dnn& dnn_;
  Request request_;
  std::shared_ptr<const CudnnPlan> plan_;
};

Dnn::Dnn(const Folders& folders, const PrimaryContext& context)
    : api_(folders),
      context_(context),
      handle_(context.hold(make(api_.cudnnCreate, api_.cudnnDestroy))) {}

std::unique_ptr<const gpu::Routine> Dnn::routine_for(const Request& request) const {
  const std::lock_guard lock(mutex_);
  if (plans_.size() == kMaxPlans) plans_.clear();
  const auto [entry, is_new] = plans_.try_emplace({request.problem, request.first_engine});
  if (is_new) {
    auto plan = std::make_unique<CudnnPlan>(api_);
    within(request.problem,
           [&] { plan->build(handle_.get(), request.describe(*plan), request.first_engine); });
    entry->second = context_.hold(std::move(plan));
  }
  return entry->second ? std::make_unique<Operation>(*this, request, entry->second) : nullptr;
}

std::unique_ptr<const gpu::Routine> Dnn::plan(const gpu::ConvProblem& problem) const {
  const auto input = channels_last(problem.input);
  const auto weights = channels_last(problem.weights);
  const auto result = channels_last(problem.result);
  if (!input || !weights || !result) return nullptr;
  const Extents strides = at_least(2, problem.strides, 1);
  const Extents dilations = at_least(2, problem.dilations, 1);
  const Extents before = at_least(2, problem.before, 0);
  const Extents after = at_least(2, problem.after, 0);

  const std::string key =
      text("conv of {} and {} to {}, with {} {} {} {}", input->description(),
           weights->description(), result->description(), strides, dilations, before, after);
  const auto describe = [=](CudnnPlan& plan) -> const Descriptor& {
    // The number of groups follows from the shapes.
    const Descriptor& window =
        plan.add(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                 CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::ssize(strides)})
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, before)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, after)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, dilations)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
            .finalize();
    return plan.add(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, plan.add_tensor(*input))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, plan.add_tensor(*weights))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, plan.add_tensor(*result))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, window)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
        .finalize();
  };
  return routine_for({key, describe});
}

std::unique_ptr<const gpu::Routine> Dnn::plan(const gpu::AttentionProblem& problem) const {
  const auto q = in_aligned_rows(problem.q);
  const auto k = in_aligned_rows(problem.k);
  const auto v = in_aligned_rows(problem.v);
  const auto result = in_aligned_rows(problem.result);
  if (!q || !k || !v || !result || problem.bias || q->shape[2] < kMinQueries) return nullptr;
  // Fused kernels tend to find the largest score before scaling it.
  if (!(problem.scale > 0) || api_.cudnnGetVersion.unchecked() < kAttentionVersion) return nullptr;

  const std::string key =
      text("attention of {}, {} and {} to {}, with {}", q->description(), k->description(),
           v->description(), result->description(), problem.scale);
  const auto describe = [=](CudnnPlan& plan) -> const Descriptor& {
    return plan.add(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, plan.add_tensor(*q))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, plan.add_tensor(*k))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, plan.add_tensor(*v))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, plan.add_tensor(*result))
        .set(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
             plan.add_number(static_cast<float>(problem.scale)))
        .finalize();
  };
  return routine_for({key, describe});
}

}  // namespace pippin::cuda
