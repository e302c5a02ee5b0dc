//===- Chain.h - Kernels that share a cooperative launch --------*- C++ -*-===//
//
// A chain is consecutive kernels of a run. Each has a `vtensor.step`, and the
// first also a `vtensor.chain`. The kernels keep their own stages, for a card
// that cannot hold the chain's blocks at once.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_IR_CHAIN_H
#define VTC_DIALECT_VTENSOR_IR_CHAIN_H

#include "VTC/Dialect/VTensor/IR/VTensor.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc::vtensor {

/// On a kernel that can be in no chain: the reason.
inline constexpr llvm::StringLiteral kUnchainedAttr = "vtensor.unchained";
/// On a step that finds some of its inputs in shared memory.
inline constexpr llvm::StringLiteral kResidentAttr = "vtensor.resident";
/// On a function: the first kernels of the chains that a tuning record asks
/// for, and of those that it could.
inline constexpr llvm::StringLiteral kRequestedChainsAttr =
    "vtensor.requested_chains";
inline constexpr llvm::StringLiteral kPossibleChainsAttr =
    "vtensor.possible_chains";

/// On a kernel that may run at the same time as the one before it, so that
/// their buffers should not take turns in memory.
inline constexpr llvm::StringLiteral kBesideAttr = "vtensor.beside";
/// On such a kernel that has no stage: the last one before it that has takes
/// its operands too.
inline constexpr llvm::StringLiteral kSharesLaunchAttr =
    "vtensor.shares_launch";

struct Chain {
  struct Call {
    /// The number of the code in the chain's entry.
    int64_t function = 0;
    /// Added to the address of each operand of the kernel.
    SmallVector<int64_t> offsetBytes;
  };

  struct Step {
    KernelOp kernel;
    /// Kernels of one phase are independent. A grid barrier ends each phase.
    int64_t phase = 0;
    /// For each stage of the kernel.
    SmallVector<Call, 1> calls;
    /// The inputs to load into the cache during the phase before.
    SmallVector<int64_t, 2> prefetches;
  };

  /// The chains that `annotate` has left in `function`.
  static SmallVector<Chain, 0> getAll(mlir::func::FuncOp function);
  void annotate() const;
  static bool holds(KernelOp kernel);

  int64_t getNumPhases() const;

  /// Counts the kernels of a run, without those of start-up.
  int64_t firstKernel = 0;
  SmallVector<Step, 0> steps;
  StageAttr stage;
  /// Why the next kernel is not in it.
  mlir::StringAttr end;
};

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_CHAIN_H
