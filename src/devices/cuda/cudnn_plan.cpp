#include "devices/cuda/cudnn_plan.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "devices/cuda/context.h"

namespace pippin::cuda {
namespace {

constexpr int64_t kMaxPlanScratchBytes = 256 << 20;

}  // namespace

Descriptor::Descriptor(const Cudnn& api, int kind)
    : api_(api), handle_(nullptr, api.cudnnBackendDestroyDescriptor.unchecked) {
  cudnnBackendDescriptor_t handle = nullptr;
  api.cudnnBackendCreateDescriptor(kind, &handle);
  handle_.reset(handle);
}

Descriptor& Descriptor::set_array(int attribute, int type, const void* values, int64_t count) {
  api_.cudnnBackendSetAttribute(handle(), attribute, type, count, values);
  return *this;
}

const Descriptor& Descriptor::finalize() {
  api_.cudnnBackendFinalize(handle());
  return *this;
}

int64_t Descriptor::count(int attribute, int type) const {
  int64_t count = 0;
  api_.cudnnBackendGetAttribute(handle(), attribute, type, 0, &count, nullptr);
  return count;
}

int64_t Descriptor::get(int attribute, int type, void* values, int64_t count) const {
  int64_t filled = 0;
  if (count > 0) api_.cudnnBackendGetAttribute(handle(), attribute, type, count, &filled, values);
  return std::min(filled, count);
}

Descriptor& CudnnPlan::describe(const gpu::Operand& operand) {
  const int type = operand.dtype == DType::f16    ? CUDNN_DATA_HALF
                   : operand.dtype == DType::bf16 ? CUDNN_DATA_BFLOAT16
                                                  : CUDNN_DATA_FLOAT;
  ids_.push_back(std::ssize(ids_) + 1);
  return add(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, operand.shape)
      .set(CUDNN_ATTR_TENSOR_STRIDES, operand.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {ids_.back()})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {operand.alignment});
}

const Descriptor& CudnnPlan::add_tensor(const gpu::Operand& operand) {
  is_f32_ |= operand.dtype == DType::f32;
  return describe(operand).finalize();
}

const Descriptor& CudnnPlan::add_number(float value) {
  number_ = value;
  return describe({DType::f32, {1, 1, 1, 1}, {1, 1, 1, 1}})
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, true)
      .finalize();
}

bool CudnnPlan::is_precise(const Descriptor& configuration) {
  const Descriptor& engine = add(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.handle();
  configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &handle, 1);
  std::vector<int> notes(engine.count(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE));
  notes.resize(engine.get(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(),
                          std::ssize(notes)));
  return std::ranges::none_of(notes, [&](int note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return is_f32_;  // That would be TF32.
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           note == CUDNN_NUMERICAL_NOTE_FFT || note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           (note == CUDNN_NUMERICAL_NOTE_WINOGRAD && !is_f32_);
  });
}

void CudnnPlan::build(cudnnHandle_t handle, const Descriptor& operation, size_t first_engine) {
  const Descriptor& graph = add(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                                .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
                                .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
                                .finalize();
  const Descriptor& advice =
      add(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
          .finalize();

  std::vector<const Descriptor*> candidates(
      advice.count(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR));
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor*& candidate : candidates) {
    candidate = &add(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    handles.push_back(candidate->handle());
  }
  candidates.resize(advice.get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                               handles.data(), std::ssize(handles)));

  std::string refusal;
  for (engine_ = first_engine; engine_ < candidates.size(); ++engine_) {
    const Descriptor* candidate = candidates[engine_];
    try {
      if (!is_precise(*candidate)) continue;
      execution_ = &add(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, *candidate)
                        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
                        .finalize();
      execution_->get(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &scratch_bytes_,
                      1);
      if (scratch_bytes_ <= kMaxPlanScratchBytes) return;
    } catch (const Error& error) {  // The heuristic may name an engine that then refuses.
      refusal = ": " + error.message();
    }
  }
  fail("none of cuDNN's {} engines will do{}", candidates.size(), refusal);
}

void CudnnPlan::run(cudnnHandle_t handle, std::span<const gpu::Pointer> tensors,
                    gpu::Pointer scratch) const {
  std::array<const void*, kMaxRank> addresses{};
  std::ranges::transform(tensors, addresses.begin(), raw);
  addresses[tensors.size()] = &number_;
  Descriptor arguments(api_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  arguments.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids_)
      .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.data(),
                 std::ssize(ids_))
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, raw(scratch))
      .finalize();
  const std::lock_guard lock(mutex_);
  api_.cudnnBackendExecute(handle, execution_->handle(), arguments.handle());
}

}  // namespace pippin::cuda
