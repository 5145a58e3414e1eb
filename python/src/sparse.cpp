#include "api/sparse.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "bindings.h"

namespace pippin::python {

void bind_sparse(nb::module_& module) {
  module.def("lift_sparse",
             [](std::string_view layer, bool is_csr, const std::vector<int64_t>& shape,
                nb::handle rows, nb::handle columns, nb::handle values) {
               using enum nn::SparseMatrix::Format;
               const auto borrow = BorrowedArray::for_reading;
               return sparse_constant(layer, {is_csr ? csr : coo, shape, borrow(rows).view(),
                                              borrow(columns).view(), borrow(values).view()});
             });
}

}  // namespace pippin::python
