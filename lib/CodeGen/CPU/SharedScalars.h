//===- SharedScalars.h - An operand staged once for all tasks ---*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_CPU_SHAREDSCALARS_H
#define VTC_LIB_CODEGEN_CPU_SHAREDSCALARS_H

#include "MatmulPlan.h"
#include "Prefetch.h"

namespace vtc::cpu {

/// The scalars of outer products, in f32 in shared scratch memory. They lie in
/// panels of rows, the way round that needs no transposing.
class SharedScalars {
public:
  /// Adds the stage that copies them.
  SharedScalars(KernelBuilder &kernel, const vtensor::Contraction &contraction,
                const MatmulPlan &plan);

  /// Row `i` of the register tile whose first row is `top`.
  mlir::Value load(Stage &stage, const Expr &outer, const Expr &top, int64_t i,
                   const Expr &step) const;
  /// That tile's share of fetching `steps` of the next panel, and its own
  /// lines.
  SmallVector<Trickle, 2> fetchAhead(Stage &stage, const Expr &outer,
                                     const Expr &top, const LoopBlock &steps,
                                     int64_t numIterations) const;

private:
  Expr getOffset(const Expr &outer, const Expr &row, const Expr &step) const;

  int64_t tileRows, panelRows, numPanels;
  int64_t rowStride, stepStride, panelStride;
  Expr offsetBytes;
};

} // namespace vtc::cpu

#endif // VTC_LIB_CODEGEN_CPU_SHAREDSCALARS_H
