//===- MatmulPrefetch.cpp - What outer products fetch ahead ---------------===//

#include "MatmulEmitter.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;

SmallVector<Trickle, 2> MatmulEmitter::getTrickles(const Tile &tile,
                                                   const LoopBlock &depth) {
  SmallVector<Trickle, 2> trickles;
  auto add = [&](const Operand &operand, const LoopPoint &first,
                 int64_t elements, const Expr &pass, int64_t numPasses) {
    int64_t bytes = elements * depth.size *
                    vtensor::getElementBytes(operand.tensor.getType());
    if (Value address = operand.getAddress(stage, first))
      trickles.push_back(
          Trickle::get(stage, address, bytes, pass, numPasses, depth.size));
  };
  int64_t tileWidth = plan.tileVectors * lanes.count;
  if (plan.prefetchesPanels) {
    // After the last block of the depth comes the first of the next task.
    int64_t end = roundUp(plan.depth.getSize(), depth.size);
    Expr next = depth.start + depth.size;
    Expr vector =
        tile.vector + next.floorDiv(end) * (plan.blockX / lanes.count);
    add(plan.vectors, atColumns(vector, {}).with(plan.depth, next.mod(end)),
        tileWidth, tile.row.floorDiv(plan.tileRows),
        divideCeilSigned(std::min(plan.blockRows, plan.rows.getSize()),
                         plan.tileRows));
  }
  if (plan.prefetchesScalars && plan.hasStreamingScalars()) {
    Expr pass = tile.vector.floorDiv(plan.tileVectors);
    int64_t numPasses = divideCeilSigned(plan.blockY * plan.blockX, tileWidth);
    auto atRow = [&](const Expr &row) {
      return corner.with(plan.rows, rows.start + tile.row + plan.tileRows + row)
          .with(plan.depth, depth.start);
    };
    if (plan.scalars.getStride(plan.rows) == depth.size) {
      add(plan.scalars, atRow(0), plan.tileRows, pass, numPasses);
    } else {
      int64_t share = divideCeilSigned(plan.tileRows, numPasses);
      for (int64_t i = 0; i < share; ++i)
        add(plan.scalars, atRow(pass * share + i), 1, 0, 1);
    }
  }
  if (plan.scalarStride) {
    LoopPoint last =
        corner.with(plan.rows, rows.start + tile.row + plan.tileRows - 1)
            .with(plan.depth, depth.start + Trickle::kStepsAhead);
    if (Value address = plan.scalars.getAddress(stage, last)) {
      trickles.push_back(Trickle::getStrided(address, 4 * plan.scalarStride));
      if (plan.prefetchesScalars)
        trickles.push_back(trickles.back().getNextColumn(stage));
    }
  }
  if (int64_t taps = plan.getNumTaps(); shared)
    trickles.append(shared->fetchAhead(
        stage, outer, rows.start + tile.row,
        {depth.start * taps, depth.size * taps, depth.extent * taps},
        depth.size));
  return trickles;
}

Trickle MatmulEmitter::fetchRun(const Expr &row, const Expr &step,
                                int64_t numSteps) {
  // Unlike the prefetch, a lookup must stay in bounds.
  Value address =
      findScalars(stage.bindMin(rows.start + row, rows.extent - 1), step);
  return address
             ? Trickle::get(stage, address, 4 * plan.scalarRun, 0, 1, numSteps)
             : Trickle();
}

void MatmulEmitter::fetchAhead(const Tile &tile) {
  int64_t tileWidth = plan.tileVectors * lanes.count;
  for (int64_t i = 0; i < plan.tileRows && plan.prefetchesResults; ++i) {
    Expr row = rows.start + tile.row + i +
               (plan.storesFromRegisters ? plan.tileRows : 0);
    Coords coords =
        substitute(contraction.resultCoords,
                   atColumns(tile.vector, lanes).with(plan.rows, row).loops);
    codegen::Footprint footprint(stage.getDomain());
    for (vtensor::StoreOp store : codegen::getStores(stage.getKernel())) {
      footprint.addStore(store, coords);
      footprint.addValue(store.getValue(), coords);
    }
    prefetch(stage, footprint, lanes, tileWidth);
  }
  if (!plan.prefetchesVectors)
    return;
  // Each row of tiles takes its share of the planes.
  int64_t share =
      divideCeilSigned(plan.blockDepth, plan.blockRows / plan.tileRows);
  LoopPoint next = atColumns(tile.vector + plan.blockX / lanes.count, lanes);
  stage.forEach(share, [&](Expr i) {
    Expr step = stage.bindMin(tile.row.floorDiv(plan.tileRows) * share + i,
                              plan.blockDepth - 1);
    prefetch(stage,
             codegen::Footprint::ofValue(
                 stage.getDomain(), plan.vectors.tensor,
                 plan.vectors.getCoords(next.with(plan.depth, step))),
             lanes, tileWidth);
  });
}
