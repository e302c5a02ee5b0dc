//===- Separable.h - A depthwise convolution in a pointwise -----*- C++ -*-===//
//
// A separable convolution filters each channel, and then mixes the channels. If
// the first is inlined, a block of the second takes a few channels of its patch
// of the image at a time, and filters them into the tile that it multiplies.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_IR_SEPARABLE_H
#define VTC_DIALECT_VTENSOR_IR_SEPARABLE_H

#include "VTC/Dialect/VTensor/IR/InlinedProduct.h"
#include "VTC/Dialect/VTensor/IR/WindowAxis.h"

namespace vtc::vtensor {

struct Separable {
  /// Only the image of `pointwise` may read `depthwise`.
  static Matched<Separable> match(const Contraction &depthwise,
                                  const Contraction &pointwise);

  /// Of the depthwise convolution.
  WindowAxis y, x;
  /// Its loops at the first tap, over those of the pointwise one.
  Coords loops;
  /// The loops of the pointwise convolution along `y` and `x`.
  unsigned rowLoop, columnLoop;
};

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_SEPARABLE_H
