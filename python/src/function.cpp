// Calls of compiled functions. All that a cached call does is here, so that it is cheap.
//
// A nest is taken apart into its leaves and a hashable structure, which is one of:
//
//   None                       a leaf: an array, an int or a float
//   (type, value)              a static value
//   (type, keys, children)     a tuple, list, namedtuple or dict; only a dict has keys

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/trace_cache.h"
#include "arrays.h"
#include "bindings.h"

namespace pippin::python {
namespace {

/// Deeper than any nest of parameters, and far from the end of the stack. A cycle gets here.
constexpr int kMaxDepth = 100;

using Leaves = std::vector<nb::object>;

bool is_number(nb::handle object) {
  return PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr());
}

/// Values that cannot change unnoticed, so that a trace may depend on them.
bool is_static(nb::handle object) {
  PyObject* p = object.ptr();
  if (object.is_none() || PyBool_Check(p) || PyUnicode_Check(p) || PyType_Check(p)) return true;
  return nb::cast<bool>(nb::module_::import_("pippin._function").attr("is_static")(object));
}

nb::object flatten(nb::handle nest, Leaves& leaves, int depth = 0) {
  // The arguments' own tuple is no level of theirs.
  check(depth <= kMaxDepth + 1, "a nest contains itself, or is more than {} levels deep",
        kMaxDepth);
  const bool is_dict = PyDict_Check(nest.ptr());
  if (is_dict || PyTuple_Check(nest.ptr()) || PyList_Check(nest.ptr())) {
    const nb::tuple items(is_dict ? nest.attr("values")() : nb::borrow(nest));
    nb::list children;
    for (const nb::handle item : items) children.append(flatten(item, leaves, depth + 1));
    return nb::make_tuple(nest.type(), is_dict ? nb::object(nb::tuple(nest)) : nb::none(),
                          nb::tuple(children));
  }
  if (is_number(nest) || is_array(nest) || nb::isinstance<Array>(nest)) {
    leaves.push_back(nb::borrow(nest));
    return nb::none();
  }
  if (is_static(nest)) return nb::make_tuple(nest.type(), nest);
  throw Error(text("a compiled function cannot take or return a {}", nb::inst_name(nest).c_str()),
              "use arrays, numbers, bools, strings and None, in tuples, lists and dicts");
}

nb::object unflatten(nb::handle structure, std::span<const nb::object>& leaves) {
  if (structure.is_none()) {
    check(!leaves.empty(), "there are too few leaves for the nest");
    return std::exchange(leaves, leaves.subspan(1)).front();
  }
  const auto parts = nb::cast<nb::tuple>(structure);
  if (parts.size() == 2) return parts[1];
  const nb::object type = parts[0];
  const nb::object keys = parts[1];
  nb::list items;
  for (const nb::handle child : nb::cast<nb::tuple>(parts[2]))
    items.append(unflatten(child, leaves));
  if (keys.is_none()) return nb::hasattr(type, "_make") ? type.attr("_make")(items) : type(items);
  nb::object dict = type();
  for (size_t i = 0; i < items.size(); ++i) dict[keys[i]] = items[i];
  return dict;
}

nb::object unflatten_all(nb::handle structure, const Leaves& leaves) {
  std::span<const nb::object> rest(leaves);
  return unflatten(structure, rest);
}

/// The arguments of one call, and the compiled trace that serves them.
class PythonCall {
 public:
  /// `owner` is the `pippin.Function`, which has a cache for each structure and does the tracing.
  PythonCall(nb::handle owner, nb::handle positional, nb::handle keywords) {
    Leaves leaves;
    const nb::object by_place = flatten(positional, leaves);
    const nb::object by_name = nb::len(keywords) > 0 ? flatten(keywords, leaves) : nb::none();
    arrays_.reserve(leaves.size());
    arguments_.reserve(leaves.size());
    for (const nb::handle leaf : leaves) arguments_.push_back(borrow(leaf));
    call_.emplace(arguments_);

    const nb::object cache = owner.attr("_cache_for")(by_place, by_name);
    compiled_ = nb::cast<TraceCache&>(cache).find(*call_, [&](const std::vector<Array>& traced) {
      const nb::object results = owner.attr("_trace")(by_place, by_name, traced);
      Trace::current().nesting = nb::object(results[1]);
      return nb::cast<std::vector<Array>>(results[0]);
    });
  }

  /// The first results go into `given`, which then stand for them.
  nb::object run(const Leaves& given = {}) const {
    std::vector<BorrowedArray> arrays;
    std::vector<TensorView> views;
    for (const nb::handle array : given) {
      arrays.push_back(within("in_place", [&] { return BorrowedArray::for_writing(array); }));
      views.push_back(arrays.back().view());
    }
    std::vector<Tensor> tensors;
    {
      const nb::gil_scoped_release released;
      tensors = compiled_->run_with_some(*call_, views);
    }
    Leaves results = given;
    for (Tensor& tensor : std::span(tensors).subspan(given.size())) {
      const bool is_number = compiled_->trace->returns_number(results.size());
      const nb::object array = to_python(std::move(tensor));
      results.push_back(is_number ? array.attr("item")() : array);
    }
    return unflatten_all(std::any_cast<const nb::object&>(compiled_->trace->nesting), results);
  }

  void run_into(const nb::list& results) const {
    std::vector<BorrowedArray> arrays;
    std::vector<TensorView> views;
    for (const nb::handle result : results) {
      arrays.push_back(within("out", [&] { return BorrowedArray::for_writing(result); }));
      views.push_back(arrays.back().view());
    }
    const nb::gil_scoped_release released;
    compiled_->run(*call_, views);
  }

  std::vector<std::string> kernels() const { return compiled_->kernels(*call_); }

 private:
  Argument borrow(nb::handle leaf) {
    if (PyFloat_CheckExact(leaf.ptr())) return PyFloat_AS_DOUBLE(leaf.ptr());
    if (int64_t whole = 0; PyLong_CheckExact(leaf.ptr())) {
      if (nb::try_cast(leaf, whole)) return whole;
      throw Error("an int among the arguments does not fit in 64 bits", "pass it as a float");
    }
    if (nb::isinstance<Array>(leaf)) {
      throw Error("a traced array was used outside its function, or on another thread",
                  "return it from the compiled function, and use the result");
    }
    return within("an argument",
                  [&] { return arrays_.emplace_back(BorrowedArray::for_reading(leaf)).view(); });
  }

  std::vector<BorrowedArray> arrays_;
  std::vector<Argument> arguments_;
  std::optional<TracedCall> call_;
  std::shared_ptr<const CompiledTrace> compiled_;
};

}  // namespace

void bind_function(nb::module_& module) {
  nb::class_<TraceCache>(module, "TraceCache").def(nb::init<const Options&>());
  module.def("is_tracing", Trace::is_running);
  module.def("call", [](nb::handle owner, nb::handle positional, nb::handle keywords) {
    return PythonCall(owner, positional, keywords).run();
  });
  module.def("call_in_place",
             [](nb::handle owner, nb::handle positional, nb::handle keywords, nb::handle updated) {
               Leaves given;
               flatten(updated, given);
               return PythonCall(owner, positional, keywords).run(given);
             });
  module.def("call_into", [](nb::handle owner, nb::handle positional, nb::handle keywords,
                             const nb::list& results) {
    PythonCall(owner, positional, keywords).run_into(results);
  });
  module.def("kernels", [](nb::handle owner, nb::handle positional, nb::handle keywords) {
    return PythonCall(owner, positional, keywords).kernels();
  });
  module.def(
      "flatten",
      [](nb::handle nest) {
        Leaves leaves;
        const nb::object structure = flatten(nest, leaves);
        return nb::make_tuple(leaves, structure);
      },
      nb::arg().none());
  module.def("unflatten", unflatten_all, nb::arg().none(), nb::arg());
}

}  // namespace pippin::python
