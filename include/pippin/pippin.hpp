#pragma once

// The whole C++ API.
#include "pippin/dtype.h"
#include "pippin/error.h"
#include "pippin/model.h"
#include "pippin/signature.h"
#include "pippin/tensor.h"
