//===- Bands.h - Kernels that run a band at a time --------------*- C++ -*-===//
//
// On the CPU a kernel may hold several *parts*, each of which would be a kernel
// alone. A part hands one tensor, its *link*, to the next. All links are cut
// along one dimension into equally many *bands*, and a band of a part needs
// only that band of the link before it:
//
//   %wide = linalg.generic ... attrs = {vtensor.bands = array<i64: 2, 8>}
//
// So a thread takes one band through all parts, and the links stay in its
// cache.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_IR_BANDS_H
#define VTC_DIALECT_VTENSOR_IR_BANDS_H

#include "VTC/Dialect/VTensor/IR/VTensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc::vtensor {

/// On the op whose result is a link: the dimension that is cut, and the number
/// of bands.
inline constexpr llvm::StringLiteral kBandsAttr = "vtensor.bands";

/// The links of `kernel`, in order. Empty unless it runs in bands.
SmallVector<mlir::Value> getLinks(KernelOp kernel);

/// The parts of a kernel, as kernels of their own that compute one band. They
/// lie outside the module, in a function whose one symbol numbers the band.
class Bands {
public:
  struct Part {
    KernelOp kernel;
    /// What the values of its body come from. An argument stands for an
    /// argument or for a band of a link.
    llvm::DenseMap<mlir::Value, mlir::Value> origins;
  };

  /// Nothing unless it is shown that the bands are independent.
  static std::optional<Bands> split(KernelOp kernel);
  /// The same, with one band that holds everything.
  static std::optional<Bands> splitWhole(KernelOp kernel);

  int64_t count = 1;
  SmallVector<Part, 2> parts;

private:
  static std::optional<Bands> split(KernelOp kernel, bool isWhole);

  mlir::OwningOpRef<mlir::func::FuncOp> holder;
};

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_BANDS_H
