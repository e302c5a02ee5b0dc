//===- SharedScalars.cpp - An operand staged once for all tasks -----------===//

#include "SharedScalars.h"
#include "VTC/CodeGen/Common/LoopNest.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <numeric>

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;

SharedScalars::SharedScalars(KernelBuilder &kernel,
                             const vtensor::Contraction &contraction,
                             const MatmulPlan &plan)
    : tileRows(plan.tileRows) {
  int64_t lanes = kernel.getHost().getNumLanes();
  int64_t rows = plan.rows.getSize(), steps = plan.reduction.getSize();
  bool isAlongRows = plan.hasScalarsAlongRows();
  // Stores that go around the caches must fill whole lines.
  panelRows = isAlongRows ? std::lcm(plan.tileRows, kCacheLineBytes / 4)
                          : plan.tileRows;
  numPanels = divideCeilSigned(rows, panelRows);
  rowStride = isAlongRows ? 1 : getSpreadPitch(steps);
  stepStride = isAlongRows ? panelRows : 1;
  panelStride =
      isAlongRows ? getSpreadPitch(panelRows * steps) : panelRows * rowStride;
  offsetBytes = kernel.allocateSharedScratch(4 * plan.outer.getSize() *
                                             numPanels * panelStride);

  // A large copy leaves the cores' caches anyway. If it goes around them, no
  // store waits for its line, which another core may hold from the last run.
  const Host &host = kernel.getHost();
  bool bypassesCaches =
      4 * plan.outer.getSize() * rows * steps > host.threads * host.l2Bytes;

  // An item is one line of the operand, which is read from end to end.
  int64_t lines = isAlongRows ? steps : rows;
  auto copyLine = [&](Stage &stage, const Expr &outer, const Expr &line) {
    Value buffer = stage.getSharedScratch(offsetBytes);
    auto getCoords = [&](const Expr &row, const Expr &step) {
      return plan.scalars.getCoords(LoopPoint(contraction)
                                        .with(plan.outer, outer)
                                        .with(plan.rows, row)
                                        .with(plan.reduction, step));
    };
    if (!isAlongRows)
      return stageRun(
          stage, plan.scalars, {0, steps, steps},
          [&](const Expr &step) { return getCoords(line, step); }, buffer,
          getOffset(outer, line, 0));
    Lanes vector = stage.getLanes(lanes);
    stage.forEach(rows / panelRows, [&](Expr panel) {
      for (int64_t i = 0; i < panelRows; i += lanes) {
        Expr row = panel * panelRows + i;
        stage
            .create<LLVM::StoreOp>(
                plan.scalars.load(
                    stage, getCoords(row + vector.getIndex(), line), vector),
                stage.getPointer(buffer, stage.getBuilder().getF32Type(),
                                 getOffset(outer, row, line)),
                host.vectorBytes)
            .setNontemporal(bypassesCaches);
      }
    });
    if (int64_t rest = rows % panelRows)
      stageRun(
          stage, plan.scalars, {0, rest, rest},
          [&](const Expr &i) { return getCoords(rows - rest + i, line); },
          buffer, getOffset(outer, rows - rest, line));
  };

  int64_t items = plan.outer.getSize() * lines;
  auto elements = double(plan.outer.getSize() * rows * steps);
  int64_t tasks = std::min(
      items, host.getNumTasks(int64_t(cost::getMove(elements, true, host))));
  kernel.addStage({tasks}, [&](Stage &stage, ArrayRef<Expr> task) {
    codegen::forEachInShare(stage, task[0], tasks, items, [&](Expr item) {
      copyLine(stage, item.floorDiv(lines), item.mod(lines));
    });
    // A release alone does not order such stores.
    if (isAlongRows && bypassesCaches)
      stage.create<LLVM::FenceOp>(LLVM::AtomicOrdering::seq_cst);
  });
}

Expr SharedScalars::getOffset(const Expr &outer, const Expr &row,
                              const Expr &step) const {
  return (outer * numPanels + row.floorDiv(panelRows)) * panelStride +
         row.mod(panelRows) * rowStride + step * stepStride;
}

Value SharedScalars::load(Stage &stage, const Expr &outer, const Expr &top,
                          int64_t i, const Expr &step) const {
  return stage.loadAt(stage.getSharedScratch(offsetBytes),
                      getOffset(outer, top, step) + i * rowStride,
                      stage.getBuilder().getF32Type());
}

SmallVector<Trickle, 2>
SharedScalars::fetchAhead(Stage &stage, const Expr &outer, const Expr &top,
                          const LoopBlock &steps, int64_t numIterations) const {
  // Whole rows are streams, which the hardware fetches.
  if (stepStride == 1)
    return {};
  auto getPointer = [&](const Expr &row, const Expr &step) {
    return stage.getPointer(stage.getSharedScratch(offsetBytes),
                            stage.getBuilder().getF32Type(),
                            getOffset(outer, row, step));
  };
  Expr next = (top.floorDiv(panelRows) + 1) * panelRows;
  return {Trickle::get(stage, getPointer(next, steps.start),
                       4 * panelRows * steps.size,
                       top.mod(panelRows).floorDiv(tileRows),
                       panelRows / tileRows, numIterations),
          Trickle::getStrided(getPointer(top + tileRows - 1,
                                         steps.start + Trickle::kStepsAhead),
                              4 * stepStride * (steps.size / numIterations))};
}
