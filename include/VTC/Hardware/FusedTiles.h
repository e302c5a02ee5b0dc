//===- FusedTiles.h - Tiles for kernels that inline a product ---*- C++ -*-===//
//
// The code generator and the cost model share these choices, so that they
// cannot disagree.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_HARDWARE_FUSEDTILES_H
#define VTC_HARDWARE_FUSEDTILES_H

#include <cstdint>

namespace vtc::hardware {

/// How many of the `rows` of each of `batches` products a block takes, if it
/// takes them whole. A multiple of 16.
int64_t countWholeRows(int64_t batches, int64_t rows, int64_t columns,
                       int64_t multiprocessors);

/// A depthwise convolution, and then a pointwise one.
struct SeparableShape {
  struct Axis {
    /// The extent of the image that `count` results read.
    int64_t getReach(int64_t count) const {
      return (count - 1) * stride + window;
    }

    /// `window` counts the gaps between taps too.
    int64_t pixels, stride, window;
  };

  /// A group of the pointwise convolution counts as an image.
  int64_t images;
  Axis y, x;
  int64_t taps;
  /// The channels before and after the pointwise convolution.
  int64_t depth, columns;
  /// Of the operands of the first convolution, and of the second.
  int64_t imageElementBytes, elementBytes;
  int64_t multiprocessors;
  int64_t sharedBytes = int64_t(99) * 1024;
};

struct SeparableTiling {
  static constexpr int64_t kWarps = 8;
  /// The neighbours in a row that one thread filters together.
  static constexpr int64_t kRun = 8;

  /// The best that fits in shared memory, or else the smallest.
  static SeparableTiling choose(const SeparableShape &shape);

  int64_t countPixels() const { return height * width; }
  int64_t countBlocks(const SeparableShape &shape) const;

  /// Of a block's tile of the result.
  int64_t height, width, columns;
  /// The warps side by side along its pixels. The others divide its columns.
  int64_t pixelWarps;
  /// The channels of a step.
  int64_t depth;
  int64_t stages;
};

} // namespace vtc::hardware

#endif // VTC_HARDWARE_FUSEDTILES_H
