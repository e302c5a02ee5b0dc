//===- GroupPrices.h - What the groups of a function cost -------*- C++ -*-===//

#ifndef VTC_LIB_PLANNING_GROUPPRICES_H
#define VTC_LIB_PLANNING_GROUPPRICES_H

#include "VTC/Planning/CostModel.h"

namespace vtc {

/// Returns nothing after a diagnostic.
std::optional<Target> loadTarget(mlir::func::FuncOp function,
                                 llvm::StringRef name);

/// Prices a grouped function before its views are chosen, as if all were read
/// through.
class GroupPrices {
public:
  /// Returns null after a diagnostic.
  static std::unique_ptr<GroupPrices> build(mlir::func::FuncOp function,
                                            const Target &target);

  vtensor::Plan &getPlan() { return plan; }
  /// Of the kernels that `ops` anchor or are the copy of, each counted once.
  Estimate getPrice(ArrayRef<mlir::Operation *> ops);

private:
  GroupPrices(vtensor::Steps steps, const Target &target)
      : steps(std::move(steps)), plan(this->steps), target(target) {}

  vtensor::Steps steps;
  vtensor::Plan plan;
  Target target;
};

/// Whether `op` is a reduction, but no product.
inline bool isPlainReduction(mlir::Operation *op) {
  return vtensor::Reduction::match(op) && !vtensor::Contraction::match(op);
}

/// Why a fusion is not taken; empty if it takes less time and no more bytes.
llvm::StringRef findDrawback(const Estimate &apart, const Estimate &fused);
/// Leaves `reason` on the first anchor of a fusion.
void keepApart(mlir::Operation *anchor, llvm::StringRef reason);

} // namespace vtc

#endif // VTC_LIB_PLANNING_GROUPPRICES_H
