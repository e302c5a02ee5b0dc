//===- Attributes.h - A record's choices, in the IR -------------*- C++ -*-===//

#ifndef VTC_LIB_TUNING_ATTRIBUTES_H
#define VTC_LIB_TUNING_ATTRIBUTES_H

#include "VTC/Dialect/VTensor/Transforms/Annotations.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc::tuning {

/// On a function: a `Measurement` for each key that has not been used yet.
inline constexpr llvm::StringLiteral kTuningAttr = "vtensor.tuning";
/// On a movement op, a kernel or a function; see Keys.h.
inline constexpr llvm::StringLiteral kKeyAttr = "vtensor.key";
/// On a movement op: the `Measurement` that pinned it.
inline constexpr llvm::StringLiteral kMeasuredAttr = "vtensor.measured";
/// On a function: for each movement op with a key, that `key`, what it is
/// `about`, the choice `taken`, and its `alternatives`.
inline constexpr llvm::StringLiteral kChoicesAttr = "vtensor.choices";

/// An entry of a record that has a choice. Its text lives in the context.
struct Measurement {
  /// A field that `attribute` lacks stays empty.
  static Measurement parse(mlir::Attribute attribute);
  mlir::DictionaryAttr getAttr(mlir::MLIRContext *context) const;

  /// Why a movement op is as it is, for the report.
  std::string getReason() const;

  llvm::StringRef about, choice, against;
  double savingUs = 0;
  /// "measured" or "simulated".
  llvm::StringRef evidence;
};

/// Removes the measurements of `keys` from the function's.
void markAsUsed(mlir::func::FuncOp function, ArrayRef<mlir::StringAttr> keys);

/// The choice of taking no opportunity.
inline constexpr llvm::StringLiteral kCopy = "copy";
/// The choice of taking `edge`.
llvm::StringRef getChoiceName(const vtensor::Opportunity &edge);

/// A tiling as a choice, such as "along_m=0 tile_rows=4 tile_vectors=3".
std::string printTiling(mlir::DictionaryAttr tiling);
/// Null if `choice` is not of that form.
mlir::DictionaryAttr parseTiling(llvm::StringRef choice,
                                 mlir::MLIRContext *context);

/// The first kernels of some chains as a choice: "from 0 17", or "none".
std::string printChains(ArrayRef<int64_t> starts);
/// Nothing if `choice` is not of that form.
std::optional<SmallVector<int64_t>> parseChains(llvm::StringRef choice);

} // namespace vtc::tuning

#endif // VTC_LIB_TUNING_ATTRIBUTES_H
