//===- Fingerprint.h - Telling alike steps from others ----------*- C++ -*-===//

#ifndef VTC_LIB_PLANNING_FINGERPRINT_H
#define VTC_LIB_PLANNING_FINGERPRINT_H

#include "VTC/Planning/OpportunityGraph.h"

namespace vtc {

/// A hash of what prices depend on. It is equal for parts of a function that
/// are alike, as a model's layers are, so that each is priced only once.
/// Tensors count by their types and by the order in which they first occur.
class Fingerprint {
public:
  /// `isOpen` tells the movement ops whose present choice does not count.
  Fingerprint(vtensor::Plan &plan,
              llvm::function_ref<bool(mlir::Operation *)> isOpen)
      : plan(plan), isOpen(isOpen) {}

  /// Of one kernel, under the plan as it is now.
  static size_t of(vtensor::Plan &plan, const vtensor::Launch &launch);

  size_t get() const { return hash; }

  template <typename... Values>
  void add(const Values &...values) {
    hash = llvm::hash_combine(hash, values...);
  }
  void addTensors(mlir::ValueRange tensors);
  /// `reached` are the tensors that `step` may compute or load.
  void addStep(const vtensor::Step &step, ArrayRef<mlir::Value> reached);
  /// A movement op, with what might become of it.
  void addChoices(mlir::Operation *op, ArrayRef<vtensor::Choice> choices);

private:
  /// Returns the operands that it reads.
  mlir::ValueRange addOp(mlir::Operation *op);
  void addMap(const vtensor::BoundMap &map,
              llvm::function_ref<bool(mlir::Value)> isBuffer);

  vtensor::Plan &plan;
  llvm::function_ref<bool(mlir::Operation *)> isOpen;
  llvm::DenseMap<mlir::Value, unsigned> numbers;
  llvm::DenseMap<std::pair<mlir::Value, int64_t>, unsigned> rowNumbers;
  llvm::hash_code hash = 0;
};

} // namespace vtc

#endif // VTC_LIB_PLANNING_FINGERPRINT_H
