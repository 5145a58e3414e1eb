// Non-maximum suppression, an image to a task. Candidates come off a heap, so those that are never
// reached are never sorted.

#include "ops/suppression.h"

#include "devices/cpu/kernels.h"

namespace pippin::cpu {
namespace {

struct Candidate {
  float score;
  int64_t position;

  friend bool operator<(const Candidate& a, const Candidate& b) {
    return a.score != b.score ? a.score < b.score : a.position > b.position;
  }
};

struct Taken {
  Box box;
  int64_t label;
};

struct SuppressKernel {
  Place corners;
  Place scores;
  Place classes;
  Place threshold;
  Place out;

  Extents images = leading(out.shape(), -1);
  int64_t boxes = scores.shape().back();
  int64_t count = out.shape().back();

  ScratchPlan plan{};
  ScratchPlan::Array<Candidate> candidates = plan.add<Candidate>(boxes);
  ScratchPlan::Array<Taken> taken = plan.add<Taken>(std::min(boxes, count));

  void operator()(const Frame& frame, Tasks& own, std::byte* scratch) const {
    while (const auto task = own.next()) suppress(frame, scratch, index_of(*task, images));
  }

  void suppress(const Frame& frame, std::byte* scratch, const Extents& image) const {
    const auto at = [&](const Place& place, int64_t i) {
      const int64_t offset = offset_of(image, place.strides()) + i * place.strides()[image.size()];
      return frame.at(place) + offset * size_of(place.dtype);
    };
    Candidate* const heap = candidates.in(scratch);
    Candidate* end = heap;
    for (int64_t i = 0; i < boxes; ++i) {
      const auto score = load_unaligned<float>(at(scores, i));
      if (!std::isnan(score)) *end++ = {score, i};
    }
    std::make_heap(heap, end);

    const auto most = load_unaligned<float>(frame.at(threshold));
    Taken* const kept = taken.in(scratch);
    int64_t found = 0;
    while (end != heap && found < count) {
      std::pop_heap(heap, end);
      const int64_t position = (--end)->position;
      const Taken next{Box::at(at(corners, position), corners.strides().back()),
                       load_unaligned<int64_t>(at(classes, position))};
      const auto suppresses = [&](const Taken& other) {
        return next.label == other.label && next.box.overlap(other.box) > most;
      };
      if (std::any_of(kept, kept + found, suppresses)) continue;
      store_unaligned(at(out, found), 0, position);
      kept[found++] = next;
    }
    for (; found < count; ++found) store_unaligned(at(out, found), 0, int64_t{-1});
  }
};

}  // namespace

void bind_suppress(const Binding& binding) {
  Binder& binder = binding.binder;
  const Value node = binding.fusion.alone;
  const SuppressKernel kernel{binder.read(node.operand(0)), binder.read(node.operand(1)),
                              binder.read(node.operand(2)), binder.read(node.operand(3)),
                              binder.write(node, all_axes(node.rank()))};
  if (kernel.out.byte_count() == 0) return;
  const int64_t images = element_count(kernel.images);
  binder.add(binding.machine.step("suppress", images, 16 * images * kernel.boxes,
                                  kernel.plan.bytes(), kernel));
}

}  // namespace pippin::cpu
