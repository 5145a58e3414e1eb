#include "pippin/losses.h"

#include "api/promotion.h"
#include "ops/indexing.h"
#include "ops/views.h"
#include "pippin/grad.h"

namespace pippin::losses {
namespace {

/// Keeps the logarithm of a probability of zero finite, and its gradient too.
constexpr double kLeastProbability = 1e-12;
/// A vector that is shorter counts as this long.
constexpr double kLeastLength = 1e-8;

struct Unreduced {
  Array losses;
  std::optional<Array> counts{};  // What each stands for in a mean, if not 1.
};

Value value_of(const Array& x) { return Trace::current().value_of(x); }

Array with_shape(std::string_view name, const Array& x, DType dtype, const Shape& shape) {
  return exact(shaped(name, value_as(x, dtype), shape), dtype);
}

Array like(const Array& input, const Array& target) {
  return with_shape("the target", target, input.dtype(), value_of(input).shape());
}

/// `weights`, with axes of 1 after its own.
Array spread_over(const Array& losses, const Array& weights) {
  Shape shape = value_of(losses).shape();
  check(weights.rank() <= losses.rank(), "sample_weight has more axes than the losses {}", shape);
  shape.resize(weights.rank());
  const Value own = value_of(with_shape("sample_weight", weights, losses.dtype(), shape));
  shape.resize(losses.rank(), 1);
  return exact(reshape(own, shape), losses.dtype());
}

Array reduced(Unreduced each, const Options& options) {
  auto& [losses, counts] = each;
  if (options.sample_weight) {
    const Array weights = spread_over(losses, *options.sample_weight);
    losses = losses * weights;
    if (options.reduction == Reduce::weighted_mean)
      counts = broadcast_to(counts ? *counts * weights : weights, losses.shape());
  }
  if (options.reduction == Reduce::none) return losses;
  if (options.reduction == Reduce::sum) return sum(losses);
  if (counts) return divide_no_nan(sum(losses), sum(*counts));
  return sum(losses) / Trace::current().number(max(element_count(value_of(losses).shape()), 1));
}

/// `compute` takes the input in the type of the loss.
Array loss(std::string_view name, const Array& input, const Array& target, const Options& options,
           const std::function<Unreduced(const Array&)>& compute) {
  return record(name, present({input, target, options.sample_weight}), [&] {
    return reduced(compute(astype(input, widened(floating(promoted({input}))))), options);
  });
}

Array by_element(std::string_view name, const Array& input, const Array& target,
                 const Options& options,
                 const std::function<Array(const Array&, const Array&)>& compute) {
  return loss(name, input, target, options,
              [&](const Array& x) { return Unreduced{compute(x, like(x, target))}; });
}

/// Whether there is any.
bool check_smoothing(const Array& smoothing) {
  check(smoothing.is_number() && (smoothing >= 0) & (smoothing <= 1),
        "expected label_smoothing to be a number from 0 to 1");
  return static_cast<bool>(smoothing);
}

Array smoothed(const Array& target, const Array& smoothing, const Array& classes) {
  return check_smoothing(smoothing) ? target * (1 - smoothing) + smoothing / classes : target;
}

/// The share of the positive class. Outside 0 to 1, it is refused as a label of two classes.
Array binary_target(const Array& target, const Array& smoothing) {
  const Array label = astype(where(target < 0, floor(target), ceil(target)), DType::i32);
  const Array checked = exact(flat_index({value_of(label)}, {2}, Negative::refused), DType::i64);
  return smoothed(where(checked < 2, target, 0), smoothing, 2);
}

Array log_softmax(const Array& x) {
  const Array shifted = x - stop_gradient(max(x, -1, true));
  return shifted - log(sum(exp(shifted), -1, true));
}

/// `logs` has the classes last.
Unreduced against_labels(const Array& logs, const Array& target, const ClassOptions& options,
                         const std::optional<Array>& weight) {
  Shape shape = value_of(logs).shape();
  const Dim classes = shape.back();
  shape.pop_back();
  const Array labels = with_shape("the labels", target, DType::i64, shape);
  const Array is_counted = labels != options.ignore_index;
  const Array checked =
      exact(flat_index({value_of(where(is_counted, labels, 0))}, {classes}, Negative::refused),
            DType::i64);
  // Unlike a gather's, the gradient of this choice fuses with that of the softmax.
  const Array is_label =
      expand_dims(astype(checked, DType::i32), {-1}) == arange(0, logs.size(-1), 1, DType::i32);
  const Array terms = weight ? logs * *weight : logs;
  Array total = sum(where(is_label, terms, 0), -1);
  if (const Array& smoothing = options.label_smoothing; check_smoothing(smoothing))
    total = total * (1 - smoothing) + mean(terms, -1) * smoothing;
  const Array counts = astype(is_counted, logs.dtype());
  return {where(is_counted, -total, 0), weight ? counts * take(*weight, checked, 0) : counts};
}

Array among_classes(std::string_view name, const Array& input, const Array& target,
                    const Options& options, const ClassOptions& classes,
                    Array (*to_logs)(const Array&)) {
  return loss(name, input, target, options, [&](const Array& x) {
    check(x.rank() > 0, "the input has no axis of classes");
    const auto classes_last = [&](const Array& a) {
      return x.rank() > 2 ? moveaxis(a, {1}, {-1}) : a;
    };
    const Array logs = to_logs(classes_last(x));
    std::optional<Array> weight;
    if (classes.weight)
      weight = with_shape("weight", *classes.weight, x.dtype(), {value_of(logs).dim(-1)});
    if (!is_float(target.dtype())) return against_labels(logs, target, classes, weight);
    const Array shares =
        smoothed(classes_last(like(x, target)), classes.label_smoothing, logs.size(-1));
    return Unreduced{-sum((weight ? shares * *weight : shares) * logs, -1)};
  });
}

/// Centres and sizes, each with a last axis for x and y.
struct Boxes {
  Array centres;
  Array sizes;

  Boxes flattened(int64_t new_axis) const {
    const auto listed = [&](const Array& x) {
      const Array count = x.size(1) * x.size(2) * x.size(3);
      return expand_dims(reshape(x, {x.size(0), count, 2}), {new_axis});
    };
    return {listed(centres), listed(sizes)};
  }
};

Array iou(const Boxes& a, const Boxes& b) {
  const auto area = [](const Array& sizes) { return take(sizes, 0, -1) * take(sizes, 1, -1); };
  const Array low = maximum(a.centres - a.sizes / 2, b.centres - b.sizes / 2);
  const Array high = minimum(a.centres + a.sizes / 2, b.centres + b.sizes / 2);
  const Array shared = area(maximum(high - low, 0));
  return stop_gradient(divide_no_nan(shared, area(a.sizes) + area(b.sizes) - shared));
}

Array yolo_losses(const Array& x, const Array& target, const Array& anchors,
                  const YoloOptions& yolo) {
  const auto pair_at = [](const Array& a, int first) { return slice(a, -1, first, first + 2); };
  const auto steps = [&](int axis) {
    const Array along = expand_dims(arange(0, x.size(axis), 1, x.dtype()), {2 - axis});
    return broadcast_to(along, {x.size(1), x.size(2)});
  };
  const Array cells = expand_dims(stack({steps(2), steps(1)}, -1), {2});
  const Array has_object = take(target, 4, -1) > 0;
  const Array is_true = expand_dims(has_object, {-1});
  const Array offsets = sigmoid(pair_at(x, 0));
  const Boxes found{offsets + cells, exp(pair_at(x, 2)) * anchors};
  const Boxes truth{pair_at(target, 0) + cells, where(is_true, pair_at(target, 2), 0)};
  const Array confidence = sigmoid(take(x, 4, -1));

  const Array log_sizes = log(where(is_true, truth.sizes, anchors) / anchors);
  const Array class_logs = log_softmax(slice(x, -1, 5, {}));
  const Array with_object =
      sum(square(offsets - pair_at(target, 0)), -1) * yolo.scale_xy +
      sum(square(pair_at(x, 2) - log_sizes), -1) * yolo.scale_wh +
      square(confidence - (yolo.rescore ? iou(found, truth) : 1)) * yolo.scale_object -
      sum(slice(target, -1, 5, {}) * class_logs, -1) * yolo.scale_class;
  const Array best =
      reshape(max(iou(found.flattened(2), truth.flattened(1)), -1), has_object.shape());
  const Array without = where(best > yolo.ignore_iou, 0, square(confidence) * yolo.scale_no_object);
  return sum(where(has_object, with_object, without), {1, 2, 3});
}

}  // namespace

Array mse_loss(const Array& input, const Array& target, const Options& options) {
  return by_element("mse_loss", input, target, options,
                    [](const Array& x, const Array& y) { return square(x - y); });
}

Array l1_loss(const Array& input, const Array& target, const Options& options) {
  return by_element("l1_loss", input, target, options,
                    [](const Array& x, const Array& y) { return abs(x - y); });
}

Array huber_loss(const Array& input, const Array& target, const Options& options,
                 const Array& delta) {
  return by_element("huber_loss", input, target, options, [&](const Array& x, const Array& y) {
    check(delta.is_number() && delta > 0, "expected delta to be a positive number");
    const Array distance = abs(x - y);
    const Array near = minimum(distance, delta);
    return near * (distance - near * 0.5);
  });
}

Array hinge_loss(const Array& input, const Array& target, const Options& options) {
  return by_element("hinge_loss", input, target, options, [](const Array& x, const Array& y) {
    return maximum(1 - where(y > 0, x, -x), 0);
  });
}

Array binary_cross_entropy(const Array& input, const Array& target, const Options& options,
                           const Array& label_smoothing) {
  return by_element(
      "binary_cross_entropy", input, target, options, [&](const Array& x, const Array& y) {
        const Array share = binary_target(y, label_smoothing);
        return (share - 1) * log(1 - x + kLeastProbability) - share * log(x + kLeastProbability);
      });
}

Array binary_cross_entropy_with_logits(const Array& input, const Array& target,
                                       const Options& options, const Array& label_smoothing) {
  return by_element("binary_cross_entropy_with_logits", input, target, options,
                    [&](const Array& x, const Array& y) {
                      const Array share = binary_target(y, label_smoothing);
                      return share * logaddexp(-x, 0) + (1 - share) * logaddexp(x, 0);
                    });
}

Array cross_entropy(const Array& input, const Array& target, const Options& options,
                    const ClassOptions& classes) {
  return among_classes("cross_entropy", input, target, options, classes, log_softmax);
}

Array categorical_cross_entropy(const Array& input, const Array& target, const Options& options,
                                const ClassOptions& classes) {
  return among_classes("categorical_cross_entropy", input, target, options, classes,
                       [](const Array& x) { return log(x + kLeastProbability); });
}

Array cosine_loss(const Array& input, const Array& target, const Options& options, int64_t axis) {
  return by_element("cosine_loss", input, target, options, [&](const Array& x, const Array& y) {
    const auto inverse_length = [&](const Array& v) {
      return rsqrt(maximum(sum(square(v), axis), kLeastLength * kLeastLength));
    };
    return 1 - sum(x * y, axis) * inverse_length(x) * inverse_length(y);
  });
}

Array yolo_loss(const Array& input, const Array& target, const Array& anchors,
                const Options& options, const YoloOptions& yolo) {
  return by_element("yolo_loss", input, target, options, [&](const Array& x, const Array& y) {
    check(x.rank() == 5 && x.size(4) > 5,
          "expected an input of [batch, rows, columns, anchors, 5 + classes]");
    return yolo_losses(x, y, with_shape("the anchors", anchors, x.dtype(), {value_of(x).dim(3), 2}),
                       yolo);
  });
}

}  // namespace pippin::losses
