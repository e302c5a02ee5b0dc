//===- Matmul.cpp - Contractions as outer products ------------------------===//
//
// Matrix products and convolutions. A task owns a block of the result:
//
//   for each block of the depth
//     stage the operands' blocks, unless they are read where they are
//     for each row of tiles, for each tile
//       run the register tile over the block
//       keep the sums, or after the last block run the epilogue
//
// Tiles are visited row by row, so the stores form a few sequential streams.
// A task with claims owns only its columns, and takes rows as it goes.
// If the depth is split among tasks, they leave their sums in shared scratch
// memory, and a second stage adds these in order and runs the epilogue.
// This is the blocking of Goto and van de Geijn, "Anatomy of High-Performance
// Matrix Multiplication", with maps and prologues applied while packing.
//
//===----------------------------------------------------------------------===//

#include "MatmulEmitter.h"
#include "VTC/CodeGen/Common/Tiling.h"
#include "WinogradPlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using Values = Stage::Values;

MatmulEmitter::MatmulEmitter(Stage &stage,
                             const vtensor::Contraction &contraction,
                             const MatmulPlan &plan,
                             const PartialSums &partialSums,
                             const std::optional<SharedScalars> &shared,
                             ArrayRef<Expr> task)
    : stage(stage), contraction(contraction), plan(plan), shared(shared),
      lanes(stage.getLanes(stage.getHost().getNumLanes())),
      vectorType(lanes.getType(stage.getBuilder().getF32Type())),
      corner(LoopPoint(contraction).with(plan.outer, task[0])),
      rows(LoopBlock::get(task[4], plan.blockRows, plan.rows.getExtent())),
      ys(LoopBlock::get(task[2], plan.blockY, plan.y.steps.getExtent())),
      xs(LoopBlock::get(task[3], plan.blockX, plan.x.steps.getExtent())),
      outer(task[0]), split(task[1]),
      halo(plan.y, plan.x, plan.blockY, plan.blockX, stage.getHost(),
           plan.flatPitch) {
  int64_t rowVectors = plan.blockX / lanes.count;
  numVectors =
      plan.blockY > 1
          ? plan.countVectors(ys.getCount(stage), lanes.count)
          : LoopBlock::get(task[3], rowVectors, ceilDiv(xs.extent, lanes.count))
                .getCount(stage);

  // Tiles at the edges run at full size on whatever the buffers hold, and the
  // epilogue leaves the excess out.
  int64_t paddedVectors = roundUp(plan.blockY * rowVectors, plan.tileVectors);
  int64_t planes =
      roundUp(plan.blockDepth, plan.transposesVectors ? lanes.count : 1);
  if (plan.stagesPanels) {
    planePitch = plan.tileVectors * lanes.count;
    panelPitch = getSpreadPitch(planes * planePitch);
    vectorBuffer = stage.allocateThreadScratch(4 * panelPitch * paddedVectors /
                                               plan.tileVectors);
  } else if (plan.stagesVectors) {
    // A single tile reads the buffer from end to end, and needs no gaps.
    planePitch = halo.getPlaneSize();
    if (planePitch != plan.tileVectors * lanes.count)
      planePitch = getSpreadPitch(planePitch);
    int64_t excess =
        *halo.getOffset(getY(paddedVectors), getX(paddedVectors)).asConstant();
    vectorBuffer =
        stage.allocateThreadScratch(4 * (planes * planePitch + excess));
  }
  if (plan.stagesScalars && !shared) {
    int64_t steps = plan.blockDepth * plan.getNumTaps();
    bool alongRows = plan.hasScalarsAlongRows();
    int64_t pitch = getSpreadPitch(alongRows ? plan.blockRows : steps);
    scalarRowStride = alongRows ? 1 : pitch;
    scalarStepStride = alongRows ? pitch : 1;
    scalarBuffer = stage.allocateThreadScratch(
        4 * pitch * (alongRows ? steps : plan.blockRows));
  }
  if (plan.scalarRun) {
    // What a row of padding reads.
    scalarBuffer = stage.allocateThreadScratch(4 * plan.scalarRun);
    stage.forEach(plan.scalarRun, [&](Expr step) {
      stage.storeAt(scalarBuffer, step,
                    stage.getFloat(stage.getBuilder().getF32Type(), 0));
    });
  }
  if (isSplit()) {
    sumPitch = partialSums.pitch;
    sumCorner = partialSums.getOffset(task[0], split, rows.start, xs.start);
    sumBuffer = stage.getSharedScratch(partialSums.offsetBytes);
    return;
  }
  sumPitch = getSpreadPitch(paddedVectors * lanes.count);
  int64_t sumRows = plan.keepsBlock() ? plan.blockRows : plan.tileRows;
  sumBuffer = stage.allocateThreadScratch(
      4 * sumPitch *
      roundUp(sumRows, plan.transposesResults ? lanes.count : 1));
}

/// As `Stage::fold`, but takes a few parts of the steps side by side. One
/// sequential stream does not fill a core's queue of misses.
static Values foldInStreams(Stage &stage, const Expr &count, ValueRange init,
                            llvm::function_ref<Values(Expr, ValueRange)> body) {
  constexpr int64_t kStreams = 3;
  Expr length = stage.simplify(count.floorDiv(kStreams));
  // Streams that lie whole pages apart compete for the same sets.
  if (int64_t known = length.asConstant().value_or(0); known && known % 8 == 0)
    length = known - 2;
  Values most = stage.fold(length, init, [&](Expr step, ValueRange in) {
    Values out = in;
    for (int64_t stream = 0; stream < kStreams; ++stream)
      out = body(length * stream + step, out);
    return out;
  });
  return stage.fold(stage.simplify(count - length * kStreams), most,
                    [&](Expr step, ValueRange in) {
                      return body(length * kStreams + step, in);
                    });
}

Values MatmulEmitter::accumulate(const Tile &tile, const LoopBlock &depth,
                                 ValueRange sums, bool mayOverhang) {
  // Rows past the end repeat the last one.
  Coords rowIndices;
  for (int64_t i = 0; i < plan.tileRows && !plan.stagesScalars; ++i)
    rowIndices.push_back(rows.clamp(stage, tile.row, i, plan.tileRows));

  // With `scalarRun`: where each row's run begins, and that step of the block.
  Values addresses;
  Expr runStart;

  auto loadVector = [&](int64_t j, const Expr &step, const Expr &tapY,
                        const Expr &tapX) {
    Expr vector = tile.vector + j;
    if (plan.stagesPanels)
      return stage.loadAt(vectorBuffer,
                          tile.vector.floorDiv(plan.tileVectors) * panelPitch +
                              step * planePitch + j * lanes.count,
                          vectorType);
    if (plan.stagesVectors)
      return stage.loadAt(vectorBuffer,
                          step * planePitch + halo.getOffset(getY(vector),
                                                             getX(vector), tapY,
                                                             tapX),
                          vectorType);
    Guard inside;
    if (mayOverhang)
      inside = {
          lessThan(xs.start + getX(vector) + lanes.getIndex(), xs.extent)};
    LoopPoint point =
        atColumns(vector, lanes).with(plan.depth, depth.start + step);
    return plan.vectors.load(stage, plan.vectors.getCoords(point), lanes,
                             inside);
  };
  auto loadScalar = [&](int64_t i, const Expr &step, const Expr &tapY,
                        const Expr &tapX) {
    if (!addresses.empty() && addresses[i])
      return stage.loadAt(addresses[i], step - runStart,
                          stage.getBuilder().getF32Type());
    if (!plan.stagesScalars)
      return plan.scalars.load(
          stage,
          plan.scalars.getCoords(corner.with(plan.rows, rowIndices[i])
                                     .with(plan.depth, depth.start + step)
                                     .with(plan.y.taps, tapY)
                                     .with(plan.x.taps, tapX)));
    Expr index = step * plan.getNumTaps() + tapY * plan.x.taps.getSize() + tapX;
    if (shared)
      return shared->load(stage, outer, rows.start + tile.row, i,
                          depth.start * plan.getNumTaps() + index);
    return stage.loadAt(scalarBuffer,
                        (tile.row + i) * scalarRowStride +
                            index * scalarStepStride,
                        stage.getBuilder().getF32Type());
  };
  auto multiply = [&](const Expr &step, const Expr &tapY, const Expr &tapX,
                      ValueRange old) {
    Values vectors, updated;
    for (int64_t j = 0; j < plan.tileVectors; ++j)
      vectors.push_back(loadVector(j, step, tapY, tapX));
    for (int64_t i = 0; i < plan.tileRows; ++i) {
      Value scalar = stage.broadcast(loadScalar(i, step, tapY, tapX), lanes);
      for (Value vector : vectors)
        updated.push_back(
            stage.create<LLVM::FMulAddOp>(vector, scalar, old[updated.size()]));
    }
    return updated;
  };

  constexpr int64_t kMaxUnrolledTaps = 7;
  SmallVector<Trickle, 2> trickles = getTrickles(tile, depth);
  auto emitStep = [&](const Expr &step, ValueRange in) {
    for (const Trickle &trickle : trickles)
      trickle.emitStep(stage, step);
    return stage.fold(plan.y.taps.getSize(), in, [&](Expr tapY, ValueRange in) {
      int64_t taps = plan.x.taps.getSize();
      if (taps > kMaxUnrolledTaps)
        return stage.fold(taps, in, [&](Expr tapX, ValueRange in) {
          return multiply(step, tapY, tapX, in);
        });
      Values out = in;
      for (int64_t tapX = 0; tapX < taps; ++tapX)
        out = multiply(step, tapY, tapX, out);
      return out;
    });
  };
  if (plan.streamedVectors && !plan.scalarRun)
    return foldInStreams(stage, depth.getCount(stage), sums, emitStep);
  if (!plan.scalarRun)
    return stage.fold(depth.getCount(stage), sums, emitStep);

  Expr numRuns = stage.simplify(depth.getCount(stage).floorDiv(plan.scalarRun));
  return stage.fold(numRuns, sums, [&](Expr run, ValueRange in) {
    runStart = run * plan.scalarRun;
    for (const Expr &row : rowIndices)
      addresses.push_back(findScalars(row, depth.start + runStart));
    // Each part of the run fetches the same run of one row of the next tile.
    int64_t parts =
        plan.prefetchesScalars ? int64_t(llvm::PowerOf2Ceil(plan.tileRows)) : 1;
    int64_t length = plan.scalarRun / parts;
    return stage.fold(parts, in, [&](Expr part, ValueRange in) {
      Trickle next;
      if (plan.prefetchesScalars)
        next = fetchRun(tile.row + plan.tileRows +
                            stage.bindMin(part, plan.tileRows - 1),
                        depth.start + runStart, length);
      return stage.fold(length, in, [&](Expr step, ValueRange in) {
        next.emitStep(stage, step);
        return emitStep(runStart + part * length + step, in);
      });
    });
  });
}

Value MatmulEmitter::findScalars(const Expr &row, const Expr &step) {
  Lanes run = stage.getLanes(plan.scalarRun);
  std::optional<codegen::Address> address = stage.tryGetAddress(
      plan.scalars.tensor,
      plan.scalars.getCoords(
          corner.with(plan.rows, row).with(plan.depth, step + run.getIndex())),
      run);
  if (!address || !address->isValid)
    return address ? address->pointer : Value();
  return stage.create<LLVM::SelectOp>(address->isValid, address->pointer,
                                      scalarBuffer);
}

Guard MatmulEmitter::isFullWidth(const Tile &tile) const {
  assert(plan.blockY == 1 && "a tile may span rows of the image");
  int64_t tileWidth = plan.tileVectors * lanes.count;
  if (isMultiple(xs.extent, tileWidth))
    return {};
  return {xs.extent - xs.start - getX(tile.vector) - tileWidth};
}

Expr MatmulEmitter::getSumOffset(const Tile &tile, const Expr &row,
                                 const Expr &vector) const {
  Expr top = plan.keepsBlock() ? tile.row : 0;
  return sumCorner + (top + row) * sumPitch +
         (tile.vector + vector) * lanes.count;
}

void MatmulEmitter::storeSums(const Tile &tile, ValueRange sums) {
  for (auto [index, sum] : llvm::enumerate(sums))
    stage.storeAt(sumBuffer,
                  getSumOffset(tile, int64_t(index) / plan.tileVectors,
                               int64_t(index) % plan.tileVectors),
                  sum);
}

void MatmulEmitter::finishStrip(const Expr &top, const LoopBlock &columns) {
  Expr numRows = isMultiple(rows.extent, plan.tileRows)
                     ? plan.tileRows
                     : stage.bindMin(plan.tileRows, rows.getCount(stage) - top);
  stage.forEach(numRows, [&](Expr row) {
    stage.forEach(ys.getCount(stage), [&](Expr y) {
      columns.forEachVector(stage, [&](Expr first, Lanes width) {
        Expr x = columns.start + first;
        LoopPoint point = corner.with(plan.rows, rows.start + top + row)
                              .with(plan.y.steps, ys.start + y)
                              .with(plan.x.steps, x + width.getIndex());
        Value sums = stage.loadAt(
            sumBuffer,
            getSumOffset({top, 0}, row, 0) + y * getPitchY() + x - xs.start,
            width.getType(stage.getBuilder().getF32Type()));
        stage.store(substitute(contraction.resultCoords, point.loops), width,
                    {}, sums);
      });
    });
  });
}

void MatmulEmitter::finishTile(const Tile &tile, ValueRange sums) {
  Guard isFull = isFullWidth(tile);
  if (!isMultiple(rows.extent, plan.tileRows))
    isFull.push_back(rows.extent - rows.start - tile.row - plan.tileRows);
  stage.ifThen(
      isFull,
      [&] {
        for (auto [index, sum] : llvm::enumerate(sums)) {
          Expr row = tile.row + int64_t(index) / plan.tileVectors;
          Expr vector = tile.vector + int64_t(index) % plan.tileVectors;
          LoopPoint point =
              atColumns(vector, lanes).with(plan.rows, rows.start + row);
          stage.store(substitute(contraction.resultCoords, point.loops), lanes,
                      {}, sum);
        }
      },
      [&] {
        storeSums(tile, sums);
        finishStrip(tile.row, {xs.start + getX(tile.vector),
                               plan.tileVectors * lanes.count, xs.extent});
      });
}

void MatmulEmitter::finishTransposed() {
  stage.forEach(ys.getCount(stage), [&](Expr y) {
    stage.forEach(xs.countTiles(stage, lanes.count), [&](Expr vector) {
      Expr left = vector * lanes.count;
      storeTransposed(
          stage, {xs.start + left, lanes.count, xs.extent}, rows,
          [&](const Expr &row) {
            return stage.loadAt(
                sumBuffer, row * sumPitch + y * getPitchY() + left, vectorType);
          },
          [&](const Expr &x, const Expr &row) {
            return substitute(contraction.resultCoords,
                              corner.with(plan.rows, row)
                                  .with(plan.y.steps, ys.start + y)
                                  .with(plan.x.steps, x)
                                  .loops);
          });
    });
  });
}

void MatmulEmitter::emitTile(const Tile &tile, const LoopBlock &depth,
                             const Expr &index) {
  fetchAhead(tile);
  int64_t size = plan.tileRows * plan.tileVectors;
  Values sums = stage.ifThenElse(
      {-index}, [&] { return Values(size, stage.getFloat(vectorType, 0)); },
      [&] {
        Values partial;
        for (int64_t i = 0; i < size; ++i)
          partial.push_back(stage.loadAt(
              sumBuffer,
              getSumOffset(tile, i / plan.tileVectors, i % plan.tileVectors),
              vectorType));
        return partial;
      });
  sums = stage.ifThenElse(
      plan.stagesVectors ? Guard() : isFullWidth(tile),
      [&] { return accumulate(tile, depth, sums, /*mayOverhang=*/false); },
      [&] { return accumulate(tile, depth, sums, /*mayOverhang=*/true); });
  if (plan.storesFromRegisters)
    finishTile(tile, sums);
  else
    storeSums(tile, sums);
}

void MatmulEmitter::emitRows(const LoopBlock &depth, const Expr &index) {
  if (plan.stagesScalars && !shared)
    stageScalars(depth);
  Expr columnTiles = stage.simplify(ceilDiv(numVectors, plan.tileVectors));
  stage.forEach(rows.countTiles(stage, plan.tileRows), [&](Expr i) {
    stage.forEach(columnTiles, [&](Expr j) {
      emitTile({i * plan.tileRows, j * plan.tileVectors}, depth, index);
    });
    if (!isSplit() && !plan.storesFromRegisters && !plan.transposesResults)
      stage.ifThen(depth.isLast(), [&] { finishStrip(i * plan.tileRows, xs); });
  });
}

void MatmulEmitter::emit(const Claims &claims, const Expr &columns) {
  LoopBlock depth = LoopBlock::get(0, plan.blockDepth, plan.depth.getExtent());
  claims.forEach(
      stage, columns, plan.countRowBlocks(), [&] { stageVectors(depth); },
      [&](const Expr &block) {
        rows = LoopBlock::get(block, plan.blockRows, rows.extent);
        emitRows(depth, 0);
      });
}

void MatmulEmitter::emit() {
  Expr extent = plan.depth.getExtent();
  // A depth of 0 still needs a block, to store its sums of 0.
  Expr numBlocks = ceilDiv(extent, plan.blockDepth) + isBelow(extent, 1);
  Expr firstBlock = 0;
  if (isSplit()) {
    LoopBlock share = LoopBlock::get(
        split, divideCeilSigned(*numBlocks.asConstant(), plan.numSplits),
        numBlocks);
    firstBlock = share.start;
    numBlocks = share.getCount(stage);
  }
  stage.forEach(numBlocks, [&](Expr index) {
    LoopBlock depth =
        LoopBlock::get(firstBlock + index, plan.blockDepth, extent);
    if (plan.stagesVectors)
      stageVectors(depth);
    emitRows(depth, index);
  });
  if (plan.transposesResults)
    finishTransposed();
}

/// Adds the stage that finishes a contraction whose depth is split.
static void addPartialSums(KernelBuilder &kernel,
                           const vtensor::Contraction &contraction,
                           const MatmulPlan &plan, const PartialSums &layout) {
  kernel.addStage(
      {plan.outer.getExtent(), plan.rows.getExtent()},
      [&](Stage &stage, ArrayRef<Expr> task) {
        Value buffer = stage.getSharedScratch(layout.offsetBytes);
        stage.forEachVector(
            plan.x.steps.getSize(), [&](Expr column, Lanes lanes) {
              Type type = lanes.getType(stage.getBuilder().getF32Type());
              Values total =
                  stage.fold(plan.numSplits, stage.getFloat(type, 0),
                             [&](Expr split, ValueRange sum) -> Values {
                               Expr offset =
                                   layout.getOffset(task[0], split, task[1],
                                                    column - lanes.getIndex());
                               return {stage.create<arith::AddFOp>(
                                   sum[0], stage.loadAt(buffer, offset, type))};
                             });
              LoopPoint point = LoopPoint(contraction)
                                    .with(plan.outer, task[0])
                                    .with(plan.rows, task[1])
                                    .with(plan.x.steps, column);
              stage.store(substitute(contraction.resultCoords, point.loops),
                          lanes, {}, total[0]);
            });
      });
}

static void addOuterProducts(KernelBuilder &kernel,
                             const vtensor::Contraction &contraction,
                             const MatmulPlan &plan) {
  std::optional<SharedScalars> shared;
  if (plan.sharesScalars)
    shared.emplace(kernel, contraction, plan);
  PartialSums partialSums(plan);
  if (plan.numSplits > 1)
    partialSums.offsetBytes =
        kernel.allocateSharedScratch(4 * getProduct(partialSums.shape));

  Coords columns = {plan.outer.getExtent(), plan.numSplits,
                    ceilDiv(plan.y.steps.getExtent(), plan.blockY),
                    ceilDiv(plan.x.steps.getExtent(), plan.blockX)};
  std::optional<Claims> claims;
  if (plan.numClaimants)
    claims.emplace(kernel, getProduct(columns));
  Coords grid = columns;
  grid.push_back(claims ? plan.numClaimants : plan.countRowBlocks());
  kernel.addStage(grid, [&](Stage &stage, ArrayRef<Expr> task) {
    stage.describe(plan.str());
    MatmulEmitter emitter(stage, contraction, plan, partialSums, shared, task);
    if (claims)
      emitter.emit(*claims, linearize(task.drop_back(), columns));
    else
      emitter.emit();
  });
  if (plan.numSplits > 1)
    addPartialSums(kernel, contraction, plan, partialSums);
}

LogicalResult cpu::emitMatmul(KernelBuilder &kernel) {
  std::optional<vtensor::Contraction> general =
      matchContraction(kernel.getKernel());
  if (!general)
    return failure();
  kernel.addVariants(codegen::countSteps(*general), [&](bool isSingleStep) {
    vtensor::Contraction contraction =
        codegen::getVariant(*general, isSingleStep);
    // No tiling suits both variants, and a request is for the general one.
    bool isAsked =
        !isSingleStep && codegen::getRequestedTiling(kernel.getKernel());
    std::optional<MatmulPlan> requested;
    if (isAsked)
      requested = MatmulPlan::getRequested(kernel.getKernel(), contraction,
                                           kernel.getHost());
    MatmulPlan plan =
        requested ? *requested : MatmulPlan::get(contraction, kernel.getHost());
    std::optional<WinogradPlan> winograd;
    if (!requested)
      winograd = WinogradPlan::get(contraction, kernel.getHost(), plan.cycles);
    if (winograd)
      addWinograd(kernel, contraction, *winograd);
    bool isUsed =
        requested ||
        (!winograd && failed(addDotProducts(kernel, contraction, plan.cycles)));
    if (isUsed)
      addOuterProducts(kernel, contraction, plan);
    if (isAsked)
      offerTilings(kernel, contraction, plan, isUsed);
  });
  return success();
}
