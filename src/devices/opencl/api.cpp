#include "devices/opencl/api.h"

#include "base/error.h"
#include "base/fork.h"
#include "base/shared_library.h"

namespace pippin::opencl {

const Api& cl() {
  return once([] {
    const SharedLibrary library({"libOpenCL.so.1"});
    Api loaded;
#define PIPPIN_LOAD(name) library.load(loaded.name, #name);
    PIPPIN_OPENCL_FUNCTIONS(PIPPIN_LOAD)
#undef PIPPIN_LOAD
    return loaded;
  });
}

void verify(cl_int status, std::string_view action) {
  if (status == CL_SUCCESS) return;
  const bool lacks_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                            status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY;
  fail("OpenCL could not {}: {}error {}", action,
       lacks_memory ? "it is out of memory or of another resource, " : "", status);
}

}  // namespace pippin::opencl
