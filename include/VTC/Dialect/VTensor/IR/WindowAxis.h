//===- WindowAxis.h - A direction in which a filter slides ------*- C++ -*-===//

#ifndef VTC_DIALECT_VTENSOR_IR_WINDOWAXIS_H
#define VTC_DIALECT_VTENSOR_IR_WINDOWAXIS_H

#include "VTC/Dialect/VTensor/IR/Compute.h"

namespace vtc::vtensor {

/// A dimension of the image that is read at `stride * pixel + dilation * tap`.
/// The default is a dimension that does not exist.
struct WindowAxis {
  static std::optional<WindowAxis> match(const Contraction &conv, unsigned dim);

  /// The extent of the image that `count` pixels of the result read.
  int64_t getReach(int64_t count) const {
    return (count - 1) * stride + (taps - 1) * dilation + 1;
  }

  std::optional<unsigned> imageDim;
  /// One loop or none.
  SmallVector<unsigned, 1> pixelDims, tapDims;
  int64_t pixels = 1, taps = 1;
  int64_t stride = 1, dilation = 1;
  /// Outside [begin, end) the image is zero or does not exist.
  int64_t begin = 0, end = 1;
};

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_WINDOWAXIS_H
