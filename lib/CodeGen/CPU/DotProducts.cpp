//===- DotProducts.cpp - Contractions with vectors along K ----------------===//
//
// When both operands are contiguous along K and one of M and N is small, outer
// products would spend their time transposing. Here each element of the result
// has a vector of partial sums instead, which is reduced at the end of each
// block of K. This serves x W^T for a few rows x, and Gram matrices.
//
//===----------------------------------------------------------------------===//

#include "MatmulPlan.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using Values = Stage::Values;

namespace {
/// M or N.
struct Side {
  Operand operand;
  LoopGroup loops;
  bool isStaged = true;
  int64_t tile = 1;
  int64_t block = 1;
};

struct DotPlan {
  static DotPlan get(const vtensor::Contraction &contraction, const Host &host);

  LoopGroup batch, depth;
  /// The epilogue's vectors lie along `columns`.
  Side rows, columns;
  int64_t blockDepth = 1;
  double cycles = 0;
};

/// The part of one side that a task owns.
struct SideBlock {
  const Side &side;
  LoopBlock block;
  Value buffer;
};
} // namespace

/// For staging all of `side` once.
static double getStagingCycles(const Side &side, const LoopGroup &depth,
                               const Host &host) {
  if (!side.isStaged)
    return 0;
  auto elements = double(side.loops.getSize() * depth.getSize());
  if (side.operand.isContiguous(depth, host.getNumLanes()))
    return cost::getFetch(elements, host);
  return side.operand.isPiecewise()
             ? cost::kPieceCycles * elements
             : cost::getMove(elements, /*isContiguous=*/false, host);
}

DotPlan DotPlan::get(const vtensor::Contraction &contraction,
                     const Host &host) {
  DotPlan plan = {
      LoopGroup(contraction, contraction.batchDims),
      LoopGroup(contraction, contraction.kDims),
      {Operand::getLhs(contraction), LoopGroup(contraction, contraction.mDims)},
      {Operand::getRhs(contraction),
       LoopGroup(contraction, contraction.nDims)}};
  if (getStoredLength(contraction, plan.rows.loops) >
      getStoredLength(contraction, plan.columns.loops))
    std::swap(plan.rows, plan.columns);
  int64_t lanes = host.getNumLanes();
  int64_t numRows = plan.rows.loops.getSize();
  int64_t numColumns = plan.columns.loops.getSize();
  int64_t depth = plan.depth.getSize();

  constexpr int64_t kMaxTile = 8;
  double step = std::numeric_limits<double>::infinity();
  for (int64_t m = 1; m <= kMaxTile; ++m) {
    for (int64_t n = 1; n <= kMaxTile; ++n) {
      double cycles =
          cost::getStep(m * n, m + n) * double(divideCeilSigned(numRows, m) *
                                               divideCeilSigned(numColumns, n));
      if (m * n + std::min(m, n) + 1 <= host.numVectorRegisters &&
          cycles < step) {
        step = cycles;
        plan.rows.tile = m;
        plan.columns.tile = n;
      }
    }
  }

  // A side that is read only once streams past, so its rows stay whole as far
  // as the other side fits the second-level cache.
  bool streams = numRows <= plan.rows.tile || numColumns <= plan.columns.tile;
  int64_t maxDepth =
      streams ? host.l2Bytes / 4 / 4 / kMaxTile : host.l1Bytes / 4 / 16;
  plan.blockDepth = getEvenBlock(depth, maxDepth, lanes);

  constexpr double kReduceCycles = 7;
  double sums =
      step * double(divideCeilSigned(depth, lanes)) +
      kReduceCycles * double(numRows * numColumns *
                             divideCeilSigned(depth, plan.blockDepth));
  auto pairs = {std::pair(&plan.rows, &plan.columns),
                std::pair(&plan.columns, &plan.rows)};
  for (auto [side, other] : pairs) {
    bool isReadOnce = other->loops.getSize() <= other->tile;
    side->isStaged = side->operand.getStride(plan.depth) != 1 ||
                     !(isReadOnce || (streams && side->operand.isF32()));
    side->block = side->loops.getSize();
  }
  // Each block of one side stages the other anew.
  auto estimate = [&] {
    double cycles = sums;
    for (auto [side, other] : pairs)
      cycles += getStagingCycles(*side, plan.depth, host) *
                double(divideCeilSigned(other->loops.getSize(), other->block));
    return cycles * double(plan.batch.getSize());
  };

  // Tasks cut the longer side first.
  int64_t wanted = divideCeilSigned(host.getNumTasks(int64_t(estimate())),
                                    plan.batch.getSize());
  Side *longer = numRows > numColumns ? &plan.rows : &plan.columns;
  for (Side *side : {&plan.rows, &plan.columns}) {
    int64_t size = side->loops.getSize();
    int64_t limit =
        side->isStaged ? host.l2Bytes / 4 / 4 / plan.blockDepth : 256;
    limit = std::min<int64_t>(limit, 256);
    if (side == longer)
      limit = std::min(limit, divideCeilSigned(size, wanted));
    side->block = getEvenBlock(size, roundUp(limit, side->tile), side->tile);
  }
  plan.cycles = cost::addIdleThreads(
      estimate(),
      plan.batch.getSize() * divideCeilSigned(numRows, plan.rows.block) *
          divideCeilSigned(numColumns, plan.columns.block),
      host);
  return plan;
}

static void emitTask(Stage &stage, const vtensor::Contraction &contraction,
                     const DotPlan &plan, ArrayRef<Expr> task) {
  Lanes lanes = stage.getLanes(stage.getHost().getNumLanes());
  Type f32 = stage.getBuilder().getF32Type();
  Type vectorType = lanes.getType(f32);
  LoopPoint corner = LoopPoint(contraction).with(plan.batch, task[0]);
  int64_t extent = plan.depth.getSize();
  int64_t pitch = getSpreadPitch(plan.blockDepth);
  auto getBlock = [&](const Side &side, const Expr &index) -> SideBlock {
    return {side, LoopBlock::get(index, side.block, side.loops.getExtent()),
            side.isStaged ? stage.allocateThreadScratch(4 * side.block * pitch)
                          : Value()};
  };
  SideBlock rows = getBlock(plan.rows, task[1]);
  SideBlock columns = getBlock(plan.columns, task[2]);
  auto coordsAt = [&](const SideBlock &part, const Expr &index,
                      const Expr &step) {
    return part.side.operand.getCoords(
        corner.with(part.side.loops, index).with(plan.depth, step));
  };

  int64_t sumPitch = roundUp(plan.columns.block, lanes.count);
  Value sums = stage.allocateThreadScratch(4 * plan.rows.block * sumPitch);
  stage.forEach(plan.rows.block * sumPitch / lanes.count, [&](Expr index) {
    stage.storeAt(sums, index * lanes.count, stage.getFloat(vectorType, 0));
  });

  auto emitTile = [&](const Expr &top, const Expr &left,
                      const LoopBlock &depth) {
    // What lies past the end of a side repeats its last row.
    auto getIndices = [&](const SideBlock &part, const Expr &first) {
      Coords indices;
      for (int64_t i = 0; i < part.side.tile; ++i)
        indices.push_back(
            part.buffer ? part.block.start + first + i
                        : part.block.clamp(stage, first, i, part.side.tile));
      return indices;
    };
    Coords rowIndices = getIndices(rows, top);
    Coords columnIndices = getIndices(columns, left);
    auto multiply = [&](const Expr &step, const Guard &inside, ValueRange old) {
      auto load = [&](const SideBlock &part, ArrayRef<Expr> indices) {
        return llvm::map_to_vector(indices, [&](const Expr &index) {
          if (part.buffer)
            return stage.loadAt(part.buffer,
                                (index - part.block.start) * pitch + step,
                                vectorType);
          return part.side.operand.load(
              stage,
              coordsAt(part, index, depth.start + step + lanes.getIndex()),
              lanes, inside);
        });
      };
      Values lhs = load(rows, rowIndices), rhs = load(columns, columnIndices);
      Values updated;
      for (Value a : lhs)
        for (Value b : rhs)
          updated.push_back(
              stage.create<LLVM::FMulAddOp>(a, b, old[updated.size()]));
      return updated;
    };

    Expr steps = stage.simplify(depth.getCount(stage).floorDiv(lanes.count));
    Values partial = stage.fold(steps,
                                Values(plan.rows.tile * plan.columns.tile,
                                       stage.getFloat(vectorType, 0)),
                                [&](Expr step, ValueRange old) {
                                  return multiply(step * lanes.count, {}, old);
                                });
    if (int64_t rest = extent % lanes.count)
      partial = stage.ifThenElse(
          depth.isLast(),
          [&] {
            return multiply((extent - rest) % depth.size,
                            {lessThan(lanes.getIndex(), rest)}, partial);
          },
          [&] { return partial; });

    for (auto [index, vector] : llvm::enumerate(partial)) {
      Expr offset = (top + int64_t(index) / plan.columns.tile) * sumPitch +
                    left + int64_t(index) % plan.columns.tile;
      stage.storeAt(
          sums, offset,
          stage.create<vector::ReductionOp>(vector::CombiningKind::ADD, vector,
                                            stage.loadAt(sums, offset, f32),
                                            arith::FastMathFlags::reassoc));
    }
  };

  stage.forEach(divideCeilSigned(extent, plan.blockDepth), [&](Expr index) {
    LoopBlock depth = LoopBlock::get(index, plan.blockDepth, extent);
    for (const SideBlock *part : {&rows, &columns}) {
      if (!part->buffer)
        continue;
      stage.forEach(part->block.getCount(stage), [&](Expr i) {
        // The lanes past the end of K enter the sums, so they must be 0.
        if (extent % lanes.count != 0)
          stage.storeAt(part->buffer,
                        i * pitch +
                            (extent - extent % lanes.count) % depth.size,
                        stage.getFloat(vectorType, 0));
        stageRun(
            stage, part->side.operand, depth,
            [&](const Expr &step) {
              return coordsAt(*part, part->block.start + i, step);
            },
            part->buffer, i * pitch);
      });
    }
    stage.forEach(rows.block.countTiles(stage, plan.rows.tile), [&](Expr i) {
      stage.forEach(
          columns.block.countTiles(stage, plan.columns.tile), [&](Expr j) {
            emitTile(i * plan.rows.tile, j * plan.columns.tile, depth);
          });
    });
  });

  Expr count = columns.block.getCount(stage);
  stage.forEach(rows.block.getCount(stage), [&](Expr row) {
    auto store = [&](const Expr &column, Lanes part) {
      LoopPoint point =
          corner.with(plan.rows.loops, rows.block.start + row)
              .with(plan.columns.loops,
                    columns.block.start + column + part.getIndex());
      stage.store(
          substitute(contraction.resultCoords, point.loops), part, {},
          stage.loadAt(sums, row * sumPitch + column, part.getType(f32)));
    };
    Expr vectors = stage.simplify(count.floorDiv(lanes.count));
    stage.forEach(vectors, [&](Expr i) { store(i * lanes.count, lanes); });
    stage.forEach(stage.simplify(count.mod(lanes.count)),
                  [&](Expr i) { store(vectors * lanes.count + i, {}); });
  });
}

LogicalResult cpu::addDotProducts(KernelBuilder &kernel,
                                  const vtensor::Contraction &contraction,
                                  double cyclesToBeat) {
  DotPlan plan = DotPlan::get(contraction, kernel.getHost());
  if (!plan.depth.isStatic() || plan.cycles >= cyclesToBeat)
    return failure();
  kernel.addStage({plan.batch.getExtent(),
                   ceilDiv(plan.rows.loops.getExtent(), plan.rows.block),
                   ceilDiv(plan.columns.loops.getExtent(), plan.columns.block)},
                  [&](Stage &stage, ArrayRef<Expr> task) {
                    stage.describe("dot products: " + Twine(plan.rows.tile) +
                                   "x" + Twine(plan.columns.tile) + " tile");
                    emitTask(stage, contraction, plan, task);
                  });
  return success();
}
