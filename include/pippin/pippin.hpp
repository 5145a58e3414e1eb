#pragma once

// The whole C++ API.
#include "pippin/array.h"
#include "pippin/cancel.h"
#include "pippin/checkpoint.h"
#include "pippin/dtype.h"
#include "pippin/error.h"
#include "pippin/fft.h"
#include "pippin/function.h"
#include "pippin/grad.h"
#include "pippin/losses.h"
#include "pippin/model.h"
#include "pippin/nn.h"
#include "pippin/optim.h"
#include "pippin/signature.h"
#include "pippin/sparse.h"
#include "pippin/tensor.h"
#include "pippin/trainable.h"
