// cuDNN's backend interface, for conv and attention. Of the three engines that it recommends, the
// first narrows its inputs, and the second refuses to make a plan.

#include <cmath>
#include <cstring>
#include <map>
#include <vector>

#include "mock.h"

using pippin::DType;

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace {

using Values = std::vector<int64_t>;

constexpr int kNotSupported = 3000;
constexpr int64_t kWorkspaceBytes = 512;
enum Engine { kNarrowing, kRefusing, kSound, kEngineCount };

struct Descriptor {
  const Values& operator[](int attribute) const { return values.at(attribute); }
  const Descriptor& part(int attribute) const {
    return *reinterpret_cast<const Descriptor*>(values.at(attribute)[0]);
  }

  int kind;
  std::map<int, Values> values;
  bool is_final = false;
  int engine = 0;
};

Descriptor& from(cudnnBackendDescriptor_t handle) { return *static_cast<Descriptor*>(handle); }

size_t size_of_attribute(int type) {
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return is_wide ? 8 : 4;
}

/// Steps an index through a shape, and returns false after the last.
bool advance(Values& index, const Values& shape, size_t first_axis = 0) {
  for (size_t axis = index.size(); axis-- > first_axis; index[axis] = 0) {
    if (++index[axis] < shape[axis]) return true;
  }
  return false;
}

struct Operand {
  Operand(const Descriptor& tensor, const Descriptor& arguments)
      : shape(tensor[CUDNN_ATTR_TENSOR_DIMENSIONS]), strides(tensor[CUDNN_ATTR_TENSOR_STRIDES]) {
    const int64_t type = tensor[CUDNN_ATTR_TENSOR_DATA_TYPE][0];
    dtype = type == CUDNN_DATA_HALF       ? DType::f16
            : type == CUDNN_DATA_BFLOAT16 ? DType::bf16
                                          : DType::f32;
    const Values& ids = arguments[CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS];
    int64_t address = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] == tensor[CUDNN_ATTR_TENSOR_UNIQUE_ID][0])
        address = arguments[CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS][i];
    }
    data = reinterpret_cast<void*>(address);
    if (address % tensor[CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT][0] != 0 ||
        mock::is_device_memory(data) == tensor.values.contains(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) {
      mock::misuse("a tensor in the wrong memory, or not aligned as promised");
    }
  }

  int64_t at(const Values& index) const {
    int64_t offset = 0;
    for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
    return offset;
  }
  double load(const Values& index) const { return mock::load(dtype, data, at(index)); }
  void store(const Values& index, double value) const {
    mock::store(dtype, data, at(index), value);
  }

  Values shape;
  Values strides;
  DType dtype;
  void* data;
};

void convolve(const Operand& x, const Operand& w, const Operand& y, const Descriptor& window) {
  const int64_t results_per_group = w.shape[0] / (x.shape[1] / w.shape[1]);
  Values out(y.shape.size());
  do {
    double sum = 0;
    Values tap(out.size());
    Values in(out.size());
    tap[0] = out[1];
    in[0] = out[0];
    do {
      in[1] = out[1] / results_per_group * w.shape[1] + tap[1];
      bool is_inside = true;
      for (size_t axis = 2; axis < in.size(); ++axis) {
        in[axis] = out[axis] * window[CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES][axis - 2] +
                   tap[axis] * window[CUDNN_ATTR_CONVOLUTION_DILATIONS][axis - 2] -
                   window[CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS][axis - 2];
        is_inside &= in[axis] >= 0 && in[axis] < x.shape[axis];
      }
      if (is_inside) sum += x.load(in) * w.load(tap);
    } while (advance(tap, w.shape, 1));
    y.store(out, sum);
  } while (advance(out, y.shape));
}

void attend(const Operand& q, const Operand& k, const Operand& v, const Operand& o, double scale) {
  Values row(3);
  do {
    std::vector<double> sums(v.shape[3]);
    double total = 0;
    for (int64_t key = 0; key < k.shape[2]; ++key) {
      double score = 0;
      for (int64_t i = 0; i < q.shape[3]; ++i)
        score += q.load({row[0], row[1], row[2], i}) * k.load({row[0], row[1], key, i});
      const double weight = std::exp(score * scale);
      total += weight;
      for (int64_t i = 0; i < v.shape[3]; ++i) sums[i] += weight * v.load({row[0], row[1], key, i});
    }
    for (int64_t i = 0; i < v.shape[3]; ++i) o.store({row[0], row[1], row[2], i}, sums[i] / total);
  } while (advance(row, o.shape));
}

}  // namespace

size_t cudnnGetVersion() { return 91900; }
const char* cudnnGetErrorString(int) { return "the mock says no"; }

int cudnnCreate(cudnnHandle_t* handle) {
  MOCK_CALL(true);
  return mock::create(handle);
}

int cudnnDestroy(cudnnHandle_t handle) {
  MOCK_CALL(true);
  return mock::destroy(handle);
}

int cudnnSetStream(cudnnHandle_t handle, CUstream stream) {
  MOCK_CALL(true);
  handle->stream = stream;
  return 0;
}

int cudnnBackendCreateDescriptor(int kind, cudnnBackendDescriptor_t* handle) {
  MOCK_CALL(false);
  Descriptor* descriptor = nullptr;
  mock::create(&descriptor, {kind});
  *handle = descriptor;
  return 0;
}

int cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  MOCK_CALL(false);
  return mock::destroy(&from(handle));
}

int cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, int attribute, int type,
                             int64_t count, const void* values) {
  MOCK_CALL(false);
  if (from(handle).is_final) return mock::misuse("changing a descriptor that is final");
  const size_t size = size_of_attribute(type);
  Values& kept = from(handle).values[attribute] = Values(count);
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(&kept[i], static_cast<const char*>(values) + i * size, size);
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR && !from(handle).part(attribute).is_final)
    return mock::misuse("using a descriptor that is not final");
  return 0;
}

int cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  MOCK_CALL(false);
  Descriptor& descriptor = from(handle);
  if (descriptor.kind == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR &&
      descriptor.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine == kRefusing) {
    return kNotSupported;
  }
  descriptor.is_final = true;
  return 0;
}

int cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, int attribute, int, int64_t room,
                             int64_t* count, void* values) {
  MOCK_CALL(false);
  const Descriptor& descriptor = from(handle);
  if (!descriptor.is_final) return mock::misuse("reading a descriptor that is not final");
  const auto* handles = static_cast<cudnnBackendDescriptor_t*>(values);
  *count = 1;
  if (attribute == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = kEngineCount;
    for (int engine = 0; engine < room; ++engine)
      from(handles[engine]) = {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, descriptor.values, true, engine};
  } else if (attribute == CUDNN_ATTR_ENGINECFG_ENGINE) {
    from(handles[0]) = {CUDNN_BACKEND_ENGINE_DESCRIPTOR, {}, true, descriptor.engine};
  } else if (attribute == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    *count = descriptor.engine == kNarrowing ? 1 : 0;
    if (room > 0) *static_cast<int*>(values) = CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS;
  } else {
    *static_cast<int64_t*>(values) = kWorkspaceBytes;
  }
  return 0;
}

int cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                        cudnnBackendDescriptor_t pack) {
  MOCK_CALL(true);
  const Descriptor& choice = from(plan).part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  if (choice.engine != kSound) return mock::misuse("running an engine that narrows its inputs");
  const auto workspace = reinterpret_cast<void*>(from(pack)[CUDNN_ATTR_VARIANT_PACK_WORKSPACE][0]);
  if (!mock::is_device_memory(workspace, kWorkspaceBytes)) return mock::misuse("no workspace");
  const Descriptor& operation =
      choice.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH).part(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const auto operand = [&](int attribute) {
    return Operand(operation.part(attribute), from(pack));
  };

  mock::delay(handle->stream, "cudnn ms");
  if (operation.kind == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) {
    return mock::enqueue(
        handle->stream, std::bind_front(attend, operand(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC),
                                        operand(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC),
                                        operand(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC),
                                        operand(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC),
                                        operand(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC).load({})));
  }
  return mock::enqueue(
      handle->stream,
      std::bind_front(convolve, operand(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
                      operand(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
                      operand(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
                      operation.part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC)));
}
