//===- Window.h - A contraction as a window on an image ---------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_WINDOW_H
#define VTC_LIB_CODEGEN_GPU_WINDOW_H

#include "Product.h"
#include "VTC/Dialect/VTensor/IR/WindowAxis.h"

namespace vtc::codegen {

using vtensor::WindowAxis;

/// One whose image is contiguous along its last axis.
struct Convolution {
  static std::optional<Convolution> match(GPUEmitter &e);

  int64_t getNumTaps() const { return y.taps * x.taps; }
  /// The elements in an aligned vector of the image.
  int64_t getVectorWidth() const;
  /// The elements by which a patch starts early, to be aligned.
  int64_t getLead() const { return llvm::mod(-x.begin, getVectorWidth()); }
  /// With pixels as m.
  ResultLayout getResultLayout(vtensor::KernelOp kernel) const;

  /// `row` and `column` are in the padded image.
  TileElement locateImage(const Expr &outer, const Expr &channel,
                          const Expr &row, const Expr &column) const;
  TileElement locateResult(const Expr &outer, const Expr &row,
                           const Expr &column, const Expr &n) const;
  /// `k` counts channels, then rows and columns of the window.
  Coords getLoops(const Expr &outer, const Expr &row, const Expr &column,
                  const Expr &n, const Expr &k) const;

  vtensor::Contraction contraction;
  WindowAxis y, x;
  /// Groups, images and any further spatial loops; and the input channels.
  SmallVector<unsigned> outerDims, channelDims;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_WINDOW_H
