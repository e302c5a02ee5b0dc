//===- Convolution.h - What Conv and ConvTranspose share --------*- C++ -*-===//

#ifndef VTC_LIB_IMPORT_CONVOLUTION_H
#define VTC_LIB_IMPORT_CONVOLUTION_H

#include "Window.h"

namespace vtc::importer {

/// `shape`, with `axis` split into groups if there are several.
Extents splitGroups(Extents shape, unsigned axis, int64_t groups);

/// Checks the operands against each other and returns the number of groups.
FailureOr<int64_t> checkOperands(Node &node, bool isTransposed);

/// Convolves the first input with `filter`, which is [g x] f x c x taps, adds
/// `bias`, and merges the groups. The image gets `spacing[i] - 1` zeros between
/// its elements along spatial axis `i`. Padding may be negative.
FailureOr<Tensor> convolve(Node &node, Tensor filter, Tensor bias,
                           const Window &window, int64_t groups,
                           ArrayRef<int64_t> spacing);

LogicalResult importConvTranspose(Node &node);

} // namespace vtc::importer

#endif // VTC_LIB_IMPORT_CONVOLUTION_H
