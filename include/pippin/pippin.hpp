#pragma once

// The whole C++ API.
#include "pippin/array.h"
#include "pippin/cancel.h"
#include "pippin/dtype.h"
#include "pippin/error.h"
#include "pippin/fft.h"
#include "pippin/function.h"
#include "pippin/model.h"
#include "pippin/nn.h"
#include "pippin/signature.h"
#include "pippin/sparse.h"
#include "pippin/tensor.h"
