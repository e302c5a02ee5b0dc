//===- MatmulStaging.cpp - What outer products copy first -----------------===//

#include "MatmulEmitter.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;

void MatmulEmitter::stagePanels(const LoopBlock &depth) {
  auto coordsAt = [&](const Expr &step, const Expr &x) {
    return plan.vectors.getCoords(corner.with(plan.depth, step)
                                      .with(plan.y.steps, ys.start)
                                      .with(plan.x.steps, x));
  };
  Expr numPanels = xs.countTiles(stage, planePitch);
  auto getColumns = [&](const Expr &panel) -> LoopBlock {
    return {xs.start + panel * planePitch, planePitch, xs.extent};
  };
  if (plan.transposesVectors)
    return stage.forEach(numPanels, [&](Expr panel) {
      stageTransposed(stage, plan.vectors, depth, getColumns(panel), coordsAt,
                      vectorBuffer, panel * panelPitch, planePitch);
    });
  stage.forEach(depth.getCount(stage), [&](Expr step) {
    stage.forEach(numPanels, [&](Expr panel) {
      stageRun(
          stage, plan.vectors, getColumns(panel),
          [&](const Expr &x) { return coordsAt(depth.start + step, x); },
          vectorBuffer, panel * panelPitch + step * planePitch);
    });
  });
}

void MatmulEmitter::stageVectors(const LoopBlock &depth) {
  if (plan.stagesPanels)
    return stagePanels(depth);
  if (plan.transposesVectors) {
    stage.forEach(ys.getCount(stage), [&](Expr y) {
      stageTransposed(
          stage, plan.vectors, depth, xs,
          [&](const Expr &step, const Expr &x) {
            return plan.vectors.getCoords(corner.with(plan.depth, step)
                                              .with(plan.y.steps, ys.start + y)
                                              .with(plan.x.steps, x));
          },
          vectorBuffer, halo.getOffset(y, 0), planePitch);
    });
    return;
  }
  stage.forEach(depth.getCount(stage), [&](Expr step) {
    halo.stagePlane(stage, plan.vectors,
                    corner.with(plan.depth, depth.start + step), ys.start,
                    xs.start, vectorBuffer, step * planePitch);
  });
}

void MatmulEmitter::stageScalars(const LoopBlock &depth) {
  int64_t taps = plan.getNumTaps();
  LoopBlock steps = {depth.start * taps, depth.size * taps,
                     depth.extent * taps};
  auto coordsAt = [&](const Expr &row, const Expr &step) {
    return plan.scalars.getCoords(
        corner.with(plan.rows, row).with(plan.reduction, step));
  };
  if (scalarRowStride == 1) {
    stage.forEach(steps.getCount(stage), [&](Expr step) {
      stageRun(
          stage, plan.scalars, rows,
          [&](const Expr &row) { return coordsAt(row, steps.start + step); },
          scalarBuffer, step * scalarStepStride);
    });
    return;
  }
  stage.forEach(rows.getCount(stage), [&](Expr row) {
    stageRun(
        stage, plan.scalars, steps,
        [&](const Expr &step) { return coordsAt(rows.start + row, step); },
        scalarBuffer, row * scalarRowStride);
  });
}
