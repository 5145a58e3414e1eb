// Expands a compressed tensor into the arena, just before it is needed. Its sizes are fixed, so
// they are in the text, where dividing by them is cheap.

#include "ops/dequantize.h"

#include "devices/gpu/kernels.h"

namespace pippin::gpu {
namespace {

// The last operand counts the bits that are set before each word of the mask.
constexpr std::string_view kUnderMask = R"(
  const u64 mask = $mask[place / 64], bit = (u64)1 << place % 64;
  if ((mask & bit) == 0) {
    $y = 0;
    return;
  }
  place = $counts[place / 64] + popcount(mask & (bit - 1));)";

constexpr std::string_view kPackedCode = R"(
  GLOBAL const u8* const bytes = AT(u8, p.parts[0]) + place * $bits / 8;
  const int shift = place * $bits % 8;
  const int code = (bytes[0] | (shift + $bits > 8 ? bytes[1] << 8 : 0)) >> shift & ((1 << $bits) - 1);)";

class DequantizeText {
 public:
  explicit DequantizeText(Value node)
      : node_(node), op_(*op_of<Dequantize>(node)), parts_(op_.parts(node->operands)) {
    if (parts_.table) vector_ = parts_.table->dim(-1).value();
  }

  std::string body() {
    const int64_t count = element_count(op_.shape);
    if (count == 0) return {};
    const std::string y = text("AT({}, p.y)[ITEM]", type_name(node_.dtype()));
    code_.add(text("typedef {} Index;", count < (1 << 25) ? "i32" : "i64"));
    code_.add(text("if (ITEM >= {}) return;", count));
    find_place();
    if (parts_.mask) {
      code_.add(fill(
          kUnderMask,
          {{"mask", "AT(u64, p.parts[1])"}, {"counts", array(node_->operands.back())}, {"y", y}}));
    }
    decode();
    if (parts_.scale) scale();
    code_.add(text("{} = {};", y, converted(DType::f32, node_.dtype(), "value")));
    return code_.text();
  }

 private:
  std::string array(Value part) const {
    return text("AT({}, p.parts[{}])", type_name(part.dtype()),
                std::ranges::find(node_->operands, part) - node_->operands.begin());
  }
  std::string element(Value part, const std::string& index) const {
    return converted(part.dtype(), DType::f32, text("{}[{}]", array(part), index));
  }

  /// The element's index along each axis, and the place of its code.
  void find_place() {
    const Extents strides = dense_strides(op_.shape);
    code_.add("Index place = 0;");
    for (int axis = 0; axis < node_.rank(); ++axis) {
      const int64_t size = op_.shape[axis];
      const int64_t each = axis == op_.vector_axis ? vector_ : 1;
      code_.add(text("const Index index{} = ITEM / {} % {};", axis, strides[axis], size));
      code_.add(text("place = place * {} + index{} / {};", size / each, axis, each));
    }
  }

  /// As `Dequantize::block_of`.
  std::string block_of(Value part) const {
    std::string block = "(i64)0";
    for (int axis = 0; axis < node_.rank(); ++axis) {
      const int64_t blocks = part.dim(axis).value();
      if (blocks == 1) continue;
      block = text("({} * {} + index{} / {})", block, blocks, axis, op_.shape[axis] / blocks);
    }
    return block;
  }

  void decode() {
    const DType dtype = parts_.codes.dtype();
    if (is_float(dtype)) return code_.add(text("f32 value = {};", element(parts_.codes, "place")));
    code_.add(fill(kPackedCode, {{"bits", std::to_string(op_.bits)}}));
    std::string value = "code";
    if (parts_.table) {
      std::string entry = text("{} * {} + code", block_of(*parts_.table), 1 << op_.bits);
      if (vector_ > 1)
        entry = text("({0}) * {1} + index{2} % {1}", entry, vector_, op_.vector_axis);
      value = element(*parts_.table, entry);
    } else if (dtype == DType::i8) {
      value = text("(code ^ {0}) - {0}", 1 << (op_.bits - 1));
    }
    code_.add(text("f32 value = {};", value));
  }

  void scale() {
    code_.add(text("const i64 block = {};", block_of(*parts_.scale)));
    if (parts_.offset) {
      code_.add(text("value -= {};", element(*parts_.offset, "block")));
      if (parts_.offset->dtype() == DType::f16 && node_.dtype() == DType::f16) {
        code_.add("value = from_f16(to_f16(value));");
      }
    }
    code_.add(text("value *= {};", element(*parts_.scale, "block")));
  }

  Value node_;
  const Dequantize& op_;
  CompressedParts<Value> parts_;
  int64_t vector_ = 1;
  Statements code_;
};

}  // namespace

Bind lower_dequantize(const Fusion& fusion, Unit& unit) {
  const Value node = fusion.alone;
  const Entry entry = unit.add("dequantize", text("parts[{}], y", node->operands.size()),
                               DequantizeText(node).body());
  return [=](ScriptWriter& writer) {
    Words words;
    for (const Value operand : node->operands) words << writer.binder.read_dense(operand);
    const Place y = writer.binder.write_dense(node);
    writer.launch(entry, element_count(y.shape()), words << y);
  };
}

// One group. Each thread counts what it keeps of its own run, and so learns where to put that.
Bind lower_extract(const Fusion& fusion, Unit& unit) {
  constexpr std::string_view kText = R"(
    typedef i64 Index;
    SHARED i64 kept[256];
    const Index run = (p.size + 255) / 256, first = THREAD * run;
    const Index end = first + run < p.size ? first + run : p.size;
    Index own = 0, next = 0, found = 0;
    for (Index i = first; i < end; ++i) own += $keeps;
    kept[THREAD] = own;
    BARRIER;
    for (int t = 0; t < 256; ++t) {
      if (t == THREAD) next = found;
      found += kept[t];
    }
    if (found != p.count) FAIL(p.status, found);
    for (Index i = first; i < end; ++i) if ($keeps) AT($T, p.y)[next++] = AT($T, p.x)[i];
  )";
  const Value node = fusion.alone;
  const DType mask = node.operand(1).dtype();
  const std::string element = text("AT({}, p.mask)[i]", type_name(mask));
  const Entry entry = unit.add("extract", "x, mask, y, size, count, status",
                               fill(kText, {{"T", bits_name(node.dtype())},
                                            {"keeps", converted(mask, DType::boolean, element)}}));
  return [=](ScriptWriter& writer) {
    const Place x = writer.binder.read_dense(node.operand(0));
    const Place kept = writer.binder.read_dense(node.operand(1));
    const Place y = writer.binder.write_dense(node);
    const int64_t count = y.shape()[0];
    const Address status = writer.status([count](int64_t found) {
      fail("expected the mask to keep {} elements, but it keeps {}", count, found);
    });
    writer.launch_groups(entry, 1,
                         Words() << x << kept << y << element_count(x.shape()) << count << status);
  };
}

}  // namespace pippin::gpu
