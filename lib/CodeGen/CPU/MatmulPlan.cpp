//===- MatmulPlan.cpp - How a contraction is tiled ------------------------===//

#include "MatmulPlan.h"
#include "VTC/CodeGen/Common/Tiling.h"

#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using vtensor::Contraction;

/// Deals the loops `columns` to `x`, `y` and `outer`, and the reduction loops
/// to `depth` and the taps.
static void groupLoops(MatmulPlan &plan, const Contraction &contraction,
                       ArrayRef<unsigned> columns, int64_t lanes) {
  auto group = [&](ArrayRef<unsigned> dims) {
    return LoopGroup(contraction, dims);
  };
  auto getAxis = [&](ArrayRef<unsigned> dims) {
    return Axis::get(contraction, plan.vectors, group(dims));
  };
  auto stored = [&](ArrayRef<unsigned> dims) {
    return getStoredLength(contraction, group(dims));
  };
  auto loaded = [&](ArrayRef<unsigned> dims) {
    return plan.vectors.getContiguousLength(group(dims));
  };

  // The loop that is contiguous in the result goes last, or failing that, the
  // one that is contiguous in the operand.
  SmallVector<unsigned> order = group(columns).dims;
  llvm::sort(order, [&](unsigned a, unsigned b) {
    return std::tuple(stored(a) > 1, loaded(a) > 1, a) <
           std::tuple(stored(b) > 1, loaded(b) > 1, b);
  });
  ArrayRef<unsigned> dims = order;

  size_t numX = std::min<size_t>(dims.size(), 1);
  size_t numY = 0;
  if (llvm::any_of(dims.take_back(2),
                   [&](unsigned dim) { return getAxis(dim).hasWindow(); })) {
    numY = std::min<size_t>(dims.size() - numX, 1);
  } else {
    // Loops merge unless vectors would then straddle a gap in memory.
    for (; numX < dims.size(); ++numX) {
      ArrayRef<unsigned> inner = dims.take_back(numX);
      ArrayRef<unsigned> merged = dims.take_back(numX + 1);
      int64_t size = contraction.getSize(inner);
      bool storesGap = stored(inner) >= size && stored(merged) <= size;
      bool loadsGap =
          loaded(inner) >= size && loaded(merged) <= size && size % lanes != 0;
      if ((storesGap || loadsGap) && 2 * size >= lanes)
        break;
    }
    numY = dims.size() - numX;
  }
  plan.x = getAxis(dims.take_back(numX));
  plan.y = getAxis(dims.drop_back(numX).take_back(numY));

  SmallVector<unsigned> outer = contraction.batchDims;
  llvm::append_range(outer, dims.drop_back(numX + numY));
  llvm::sort(outer);
  plan.outer = group(outer);

  SmallVector<unsigned> taps = plan.y.taps.dims;
  llvm::append_range(taps, plan.x.taps.dims);
  SmallVector<unsigned> depth = contraction.kDims;
  llvm::erase_if(depth,
                 [&](unsigned dim) { return llvm::is_contained(taps, dim); });
  plan.depth = group(depth);
  llvm::append_range(depth, taps);
  plan.reduction = group(depth);
}

static int64_t countAllVectors(const MatmulPlan &plan, const Host &host) {
  return plan.countVectors(plan.y.steps.getSize(), host.getNumLanes())
      .getConstantTerm();
}

/// Decides what does not depend on the tile.
static void chooseLayout(MatmulPlan &plan, const Contraction &contraction,
                         const Host &host) {
  int64_t lanes = host.getNumLanes(), width = plan.x.steps.getSize();
  int64_t rowBytes = 4 * plan.depth.getSize();
  plan.isVast = plan.getNumTaps() == 1 &&
                16 * lanes * rowBytes >= host.l2Bytes &&
                plan.rows.getSize() * rowBytes > 2 * host.l2Bytes;
  plan.transposesVectors =
      plan.getNumTaps() == 1 &&
      plan.vectors.getContiguousLength(plan.x.steps) == 1 &&
      2 * plan.depth.getSize() >= lanes &&
      plan.vectors.isContiguous(plan.depth, lanes);
  plan.transposesResults = 2 * width >= lanes &&
                           getStoredLength(contraction, plan.x.steps) == 1 &&
                           2 * getStoredLength(contraction, plan.rows) >= lanes;

  // Flat rows cost alignment, so they must save a twelfth of the vectors.
  int64_t pitch = width + plan.x.getOverhang();
  bool isAlwaysStaged =
      plan.getNumTaps() > 1 || !plan.vectors.isContiguous(plan.x.steps, lanes);
  if (isAlwaysStaged && !plan.transposesVectors && plan.x.steps.isStatic() &&
      plan.y.steps.getSize() > 1 && 12 * pitch <= 11 * roundUp(width, lanes))
    plan.flatPitch = pitch;
}

/// Sets `streamedVectors`, for panels that exist or that could be made.
static void chooseStreamedPanels(MatmulPlan &plan, const Host &host,
                                 bool isRepackable) {
  constexpr int64_t kMinBytes = 256 << 10;
  int64_t lanes = host.getNumLanes(), width = plan.x.steps.getSize();
  int64_t rows = plan.rows.getSize();
  if (rows > kMaxStreamedRows || plan.getNumTaps() > 1 ||
      !plan.y.steps.dims.empty() || !plan.depth.isStatic() ||
      4 * width * plan.depth.getSize() < kMinBytes)
    return;
  int64_t stride = plan.vectors.getStride(plan.depth).value_or(0);
  auto countPanels = [&](int64_t vectors) {
    return width / lanes / vectors / host.threads;
  };
  if (stride > 0 && stride <= 4 * lanes && stride < width &&
      stride % lanes == 0)
    plan.streamedVectors = stride / lanes;
  // Two vectors keep up with memory. Too few panels leave it to a split depth.
  else if (isRepackable && stride != 1 && countPanels(2) >= 2)
    plan.streamedVectors =
        countPanels(4) >= 8 && 4 * (rows + 1) < host.numVectorRegisters ? 4 : 2;
  if (plan.tiling.tileRows && plan.tiling.tileVectors != plan.streamedVectors)
    plan.streamedVectors = 0;
}

/// Whether the whole depth of so many vectors fits half of the second-level
/// cache.
static bool fitsWhole(const MatmulPlan &plan, const Host &host,
                      int64_t vectors) {
  return plan.depth.getSize() * vectors * host.vectorBytes <= host.l2Bytes / 2;
}

/// The cycles for one step of the reduction over all rows and columns, which
/// show what `tile` wastes on ragged edges and on loads.
static double getStepCycles(const MatmulPlan &plan, const Host &host,
                            const MatmulTiling &tile) {
  int64_t rows = tile.tileRows, vectors = tile.tileVectors;
  // The sums of a vast product would wait for each block of the depth far away.
  double blocking = plan.isVast && !fitsWhole(plan, host, vectors) ? 1.05 : 1;
  // A vector may come from the second-level cache, and so costs more than a
  // scalar. So does a scalar that comes from further away for a single tile.
  return blocking *
         (cost::getStep(rows * vectors, rows + vectors) +
          0.15 * double(vectors + (plan.isVast ? rows : 0))) *
         double(divideCeilSigned(plan.rows.getSize(), rows) *
                divideCeilSigned(countAllVectors(plan, host), vectors));
}

SmallVector<MatmulTiling> MatmulPlan::rankTiles(const Host &host) const {
  int64_t maxRows = std::clamp<int64_t>(rows.getSize(), 1, 12);
  int64_t maxVectors = std::clamp<int64_t>(countAllVectors(*this, host), 1, 8);
  SmallVector<MatmulTiling> tiles;
  for (int64_t height = 1; height <= maxRows; ++height) {
    for (int64_t width = 1; width <= maxVectors; ++width) {
      // With one row, each vector is used once and needs no register.
      int64_t registers = height * width + (height == 1 ? 1 : width) + 1;
      if (registers > host.numVectorRegisters)
        break;
      tiles.push_back(tiling);
      tiles.back().tileRows = height;
      tiles.back().tileVectors = width;
    }
  }
  auto getRank = [&](const MatmulTiling &tile) {
    return std::tuple(getStepCycles(*this, host, tile), tile.tileRows,
                      tile.tileVectors);
  };
  llvm::sort(tiles, [&](const MatmulTiling &a, const MatmulTiling &b) {
    return getRank(a) < getRank(b);
  });
  return tiles;
}

/// Takes the tile that was asked for, or else the best.
static LogicalResult chooseTile(MatmulPlan &plan, const Host &host) {
  for (const MatmulTiling &tile : plan.rankTiles(host)) {
    if (plan.streamedVectors && tile.tileVectors != plan.streamedVectors)
      continue;
    if (plan.tiling.tileRows && (tile.tileRows != plan.tiling.tileRows ||
                                 tile.tileVectors != plan.tiling.tileVectors))
      continue;
    plan.tiling = tile;
    plan.tileRows = tile.tileRows;
    plan.tileVectors = tile.tileVectors;
    return success();
  }
  return failure();
}

static int64_t getLimit(int64_t requested, int64_t usual) {
  return requested ? requested : usual;
}

static void chooseStaging(MatmulPlan &plan, const Host &host) {
  int64_t lanes = host.getNumLanes();
  int64_t rowTiles = divideCeilSigned(plan.rows.getSize(), plan.tileRows);
  std::optional<int64_t> stride = plan.vectors.getStride(plan.depth);
  if (stride && plan.getNumTaps() == 1 &&
      plan.vectors.isContiguous(plan.x.steps, lanes)) {
    plan.isInPanels = std::abs(*stride) <= plan.tileVectors * lanes;
    // A copy pays if it is read often, and makes those reads sequential or
    // saves them a conversion.
    int64_t worthACopy = !plan.isInPanels        ? 2
                         : !plan.vectors.isF32() ? 16
                                                 : rowTiles + 1;
    plan.stagesVectors = rowTiles >= worthACopy ||
                         (plan.y.steps.getSize() > 1 &&
                          plan.x.steps.getSize() < plan.tileVectors * lanes);
  }
  plan.stagesScalars = !plan.scalars.isF32() ||
                       !plan.scalars.getStride(plan.depth) ||
                       !plan.scalars.getStride(plan.y.taps) ||
                       !plan.scalars.getStride(plan.x.taps);
  if (countAllVectors(plan, host) <= 2 * plan.tileVectors || rowTiles == 1)
    return;

  // Many columns would stage the scalars again and again.
  constexpr int64_t kMinRun = 32;
  if (plan.stagesScalars) {
    int64_t run = plan.scalars.getAddressedLength(plan.depth);
    if (plan.scalars.isF32() && plan.getNumTaps() == 1 && run >= kMinRun) {
      plan.scalarRun = run;
      plan.stagesScalars = false;
    }
    return;
  }
  // A column of lines that lie a multiple of this apart crowds a few sets of
  // the caches.
  constexpr int64_t kCrowdedStride = 256, kMaxCrowdedDepth = 64;
  int64_t distance = *plan.scalars.getStride(plan.depth);
  plan.stagesScalars = plan.depth.getSize() > kMaxCrowdedDepth &&
                       distance != 0 && distance % kCrowdedStride == 0;
}

/// For each step of the outer loops.
static int64_t getWantedTasks(const MatmulPlan &plan, const Host &host) {
  return divideCeilSigned(host.getNumTasks(int64_t(plan.cycles)),
                          plan.outer.getSize());
}

/// For each step of the outer loops.
static int64_t countColumnBlocks(const MatmulPlan &plan) {
  return divideCeilSigned(plan.y.steps.getSize(), plan.blockY) *
         divideCeilSigned(plan.x.steps.getSize(), plan.blockX);
}

/// For a row-major operand that is read once, all that counts is that it
/// streams. A task reads a few long rows at a time, and tasks split the depth
/// rather than shorten the rows.
static void chooseStreamingBlocks(MatmulPlan &plan, const Host &host) {
  constexpr int64_t kNumStreams = 8, kMinSplitDepth = 96;
  int64_t depth = plan.depth.getSize(), width = plan.x.steps.getSize();
  plan.blockRows = plan.tileRows;
  plan.transposesResults = false;
  plan.stagesScalars |= std::exchange(plan.scalarRun, 0) != 0;
  plan.blockDepth =
      std::min(depth, getLimit(plan.tiling.blockDepth, kNumStreams));
  plan.blockX = getEvenBlock(
      width,
      getLimit(plan.tiling.blockColumns, host.l2Bytes / 4 / 4 / plan.tileRows),
      plan.tileVectors * host.getNumLanes());
  if (!plan.y.steps.dims.empty() || !plan.x.steps.isStatic() ||
      !plan.depth.isStatic())
    return;
  // The time goes into waiting for memory, so even short work is shared.
  constexpr int64_t kElementsPerCycle = 2;
  int64_t others = plan.outer.getSize() * divideCeilSigned(width, plan.blockX);
  int64_t tasks = host.getNumTasks(plan.outer.getSize() * depth * width /
                                   kElementsPerCycle);
  // Each split adds to a serial stage, so beyond one for each thread they must
  // be long.
  int64_t most = std::max(std::min(host.threads, depth / kMinSplitDepth),
                          depth / (4 * kMinSplitDepth));
  int64_t splits =
      std::clamp<int64_t>(most, 1, divideCeilSigned(tasks, others));
  if (splits > host.threads)
    splits -= splits % host.threads;
  // No split may be left without a block.
  int64_t blocks = divideCeilSigned(depth, plan.blockDepth);
  plan.numSplits = divideCeilSigned(blocks, divideCeilSigned(blocks, splits));
}

/// The steps of `y` in a flat block, from half of `limit` to twice it, that
/// need the fewest tiles.
static int64_t chooseFlatRows(const MatmulPlan &plan, int64_t limit,
                              int64_t lanes) {
  int64_t numY = plan.y.steps.getSize();
  auto countTiles = [&](int64_t rows) {
    return rows ? divideCeilSigned(
                      plan.countVectors(rows, lanes).getConstantTerm(),
                      plan.tileVectors)
                : 0;
  };
  auto getRank = [&](int64_t rows) {
    return std::pair(numY / rows * countTiles(rows) + countTiles(numY % rows),
                     divideCeilSigned(numY, rows) * rows);
  };
  int64_t best = std::min(limit, numY);
  for (int64_t rows = (best + 1) / 2; rows <= std::min(2 * limit, numY); ++rows)
    if (getRank(rows) < getRank(best))
      best = rows;
  return best;
}

static void chooseBlocks(MatmulPlan &plan, const Host &host) {
  int64_t lanes = host.getNumLanes();
  int64_t tileWidth = plan.tileVectors * lanes;
  int64_t numRows = plan.rows.getSize(), numY = plan.y.steps.getSize();
  int64_t width = roundUp(plan.x.steps.getSize(), lanes);
  int64_t depth = plan.depth.getSize(), taps = plan.getNumTaps();
  // Each of the vectors, the scalars and the partial sums gets a quarter of the
  // second-level cache.
  int64_t budget = host.l2Bytes / 4 / 4;

  // The scalars of a row of tiles take half of the first-level cache.
  int64_t maxDepth = host.l1Bytes / 2 / 4 / plan.tileRows / taps;
  // Or they stream past one panel of vectors. Then no sums wait in memory, and
  // one task can take all rows.
  if (plan.hasStreamingScalars() && fitsWhole(plan, host, plan.tileVectors))
    maxDepth = std::max(maxDepth, depth);
  // Each block of columns stages whole windows anew. If the rows give enough
  // tasks, one shallow block has all columns.
  constexpr int64_t kRowsPerThread = 128, kWideColumns = 512;
  bool isWide = plan.stagesScalars && !plan.stagesVectors &&
                plan.depth.dims.size() > 1 && plan.scalars.isPiecewise() &&
                numRows >= kRowsPerThread * host.threads &&
                width <= kWideColumns;
  if (isWide)
    maxDepth = std::min(maxDepth, budget / roundUp(width, tileWidth));
  maxDepth = getLimit(plan.tiling.blockDepth, maxDepth);
  plan.blockDepth =
      depth <= maxDepth
          ? depth
          : getEvenBlock(depth, maxDepth, maxDepth >= lanes ? lanes : 1);

  if (plan.scalarRun)
    plan.scalarRun = std::gcd(plan.scalarRun, plan.blockDepth);

  constexpr int64_t kMaxColumns = 1024;
  int64_t maxColumns = std::min<int64_t>(
      budget / plan.blockDepth / plan.y.stride / plan.x.stride, kMaxColumns);

  if (plan.streamedVectors)
    maxColumns = tileWidth;

  // Columns are cut before rows, because each block of rows stages them anew.
  int64_t wanted = getWantedTasks(plan, host);
  // Long rows of scalars keep a tile busy, however narrow the block.
  constexpr int64_t kLongDepth = 256, kManyRows = 512;
  bool isLong = (plan.stagesVectors || numRows >= kManyRows) &&
                plan.hasStreamingScalars() && plan.blockDepth >= kLongDepth;
  int64_t minTiles = isLong                                     ? 1
                     : plan.stagesVectors || plan.stagesScalars ? 4
                                                                : 2;
  int64_t share =
      std::max(divideCeilSigned(numY * width, wanted), minTiles * tileWidth);
  int64_t columns = getLimit(plan.tiling.blockColumns,
                             isWide ? maxColumns : std::min(maxColumns, share));
  if (plan.flatPitch) {
    plan.blockX = width;
    plan.blockY = chooseFlatRows(
        plan,
        std::max({columns / plan.flatPitch, plan.y.taps.getSize(), int64_t(2)}),
        lanes);
  } else if (plan.stagesVectors && plan.x.steps.isStatic() &&
             (width <= columns || plan.getNumTaps() > 1) &&
             width * plan.blockDepth * plan.y.getWindow() <= 4 * budget &&
             (numY > 1 || width <= columns)) {
    plan.blockX = width;
    // Enough rows that the halo is not most of the tile.
    int64_t rows = std::max(columns / width, plan.y.taps.getSize());
    int64_t granule =
        plan.tileVectors / std::gcd(plan.tileVectors, width / lanes);
    plan.blockY = std::min(
        numY, getEvenBlock(numY, rows, granule <= 2 * rows ? granule : 1));
  } else {
    plan.blockX = getEvenBlock(width, roundUp(columns, tileWidth), tileWidth);
    // A few blocks must go round evenly.
    int64_t blocks = divideCeilSigned(width, plan.blockX);
    if (!plan.tiling.blockColumns && numY * plan.outer.getSize() == 1 &&
        blocks > host.threads && blocks < 4 * host.threads)
      plan.blockX = roundUp(
          divideCeilSigned(width, roundUp(blocks, host.threads)), tileWidth);
  }

  int64_t columnBlocks = countColumnBlocks(plan);
  // A stage of its own must save more than its barrier, and takes memory.
  constexpr int64_t kMinSpared = 256 << 10, kMaxShared = 8 << 20;
  int64_t scalars = plan.outer.getSize() * numRows * depth * taps;
  plan.sharesScalars = plan.stagesScalars && columnBlocks > 2 * host.threads &&
                       scalars * (columnBlocks - 1) >= kMinSpared &&
                       scalars <= kMaxShared && plan.outer.isStatic() &&
                       plan.rows.isStatic() && plan.depth.isStatic();

  int64_t maxRows = roundUp(numRows, plan.tileRows);
  if (plan.stagesScalars && !plan.sharesScalars)
    maxRows = std::min(maxRows, budget / plan.blockDepth / taps);
  if (plan.keepsBlock())
    maxRows = std::min(maxRows, 2 * budget / plan.blockY / plan.blockX);
  // Rows cost nothing to cut if nothing is staged. Then long tasks are cut
  // further, so that the slowest core's last one holds the others up less.
  constexpr double kLongTaskCycles = 100e3;
  if (!plan.stagesVectors && !plan.stagesScalars && !plan.keepsBlock() &&
      !host.isWithinTask && numRows >= kManyRows)
    wanted = std::clamp(int64_t(plan.cycles / kLongTaskCycles), wanted,
                        std::max(wanted, columnBlocks * (numRows / 128)));
  int64_t rowBlocks = divideCeilSigned(wanted, columnBlocks);
  if (plan.stagesVectors)
    rowBlocks = std::min(
        rowBlocks,
        std::max(numRows / (isLong ? 256 : 64),
                 divideCeilSigned(host.threads,
                                  columnBlocks * plan.outer.getSize())));
  maxRows = std::min(
      maxRows, roundUp(divideCeilSigned(numRows, rowBlocks), plan.tileRows));
  plan.blockRows = getEvenBlock(numRows, maxRows, plan.tileRows);
  if (!plan.transposesResults ||
      (plan.blockRows >= numRows && plan.rows.isStatic()))
    return;
  // Blocks are whole squares, and a short last one would waste its operands.
  int64_t granule = std::lcm(plan.tileRows, lanes);
  bool isFew = numRows <= 5 * granule &&
               columnBlocks * plan.outer.getSize() >= 2 * host.threads;
  plan.blockRows = roundUp(isFew ? numRows : plan.blockRows, granule);
}

/// A long task cannot be cut by rows if each part would stage the same columns
/// again. Then its rows are claimed, a few at a time.
static void chooseClaims(MatmulPlan &plan, const Host &host) {
  if (!plan.stagesVectors || plan.keepsBlock() || host.threads == 1)
    return;
  // A claim waits for the stores before it.
  constexpr double kClaimCycles = 30e3;
  // Staging takes as long as a few rows of tiles, so less is not worth joining.
  constexpr int64_t kMinTiles = 4, kMinClaims = 8;
  int64_t numRows = plan.rows.getSize();
  int64_t columnBlocks = plan.outer.getSize() * countColumnBlocks(plan);
  int64_t claims =
      std::min(int64_t(plan.cycles / double(columnBlocks) / kClaimCycles),
               numRows / plan.tileRows / kMinTiles);
  if (claims < kMinClaims)
    return;
  plan.numClaimants =
      std::max<int64_t>(divideCeilSigned(numRows, plan.blockRows), 2);
  plan.blockRows =
      std::min(plan.blockRows,
               roundUp(divideCeilSigned(numRows, claims), plan.tileRows));
}

/// Whether `value` goes through a division or a transcendental function, which
/// need more registers than a tile leaves.
static bool hasLongEpilogue(Value value) {
  SetVector<Operation *> epilogue;
  getForwardSlice(value, &epilogue);
  return llvm::any_of(epilogue, [](Operation *op) {
    return op
        ->walk([](Operation *inner) {
          return isa<math::MathDialect>(inner->getDialect()) ||
                         isa<arith::DivFOp>(inner)
                     ? WalkResult::interrupt()
                     : WalkResult::advance();
        })
        .wasInterrupted();
  });
}

static std::optional<MatmulPlan>
makePlan(const Contraction &contraction, const Host &host,
         const MatmulTiling &tiling,
         llvm::function_ref<bool(Value)> isRepackable) {
  bool lhsInVectors = tiling.alongM;
  Operand lhs = Operand::getLhs(contraction);
  Operand rhs = Operand::getRhs(contraction);
  MatmulPlan plan = {lhsInVectors ? lhs : rhs, lhsInVectors ? rhs : lhs,
                     tiling};
  plan.rows = LoopGroup(contraction,
                        lhsInVectors ? contraction.nDims : contraction.mDims);
  int64_t lanes = host.getNumLanes();
  groupLoops(plan, contraction,
             lhsInVectors ? contraction.mDims : contraction.nDims, lanes);
  chooseLayout(plan, contraction, host);
  bool isRepacked = isRepackable && isRepackable(plan.vectors.tensor);
  chooseStreamedPanels(plan, host, isRepacked);
  if (failed(chooseTile(plan, host)))
    return std::nullopt;
  chooseStaging(plan, host);

  auto rows = double(plan.rows.getSize());
  auto columns = double(plan.y.steps.getSize() * plan.x.steps.getSize());
  auto reduction = double(plan.reduction.getSize());
  double cycles = getStepCycles(plan, host, plan.tiling) * reduction;
  cycles += cost::getMove(rows * columns,
                          plan.transposesResults ||
                              getStoredLength(contraction, plan.x.steps) > 1,
                          host);
  if (plan.transposesResults)
    cycles += cost::getTranspose(rows * columns, host);
  double elements =
      columns * double(plan.depth.getSize() * plan.y.stride * plan.x.stride);
  bool isContiguous =
      plan.x.stride == 1 && plan.vectors.isContiguous(plan.x.steps, lanes);
  if (plan.stagesVectors && !isRepacked)
    cycles += plan.transposesVectors
                  ? cost::getFetch(elements, host)
                  : cost::getMove(elements, isContiguous, host);
  if (plan.stagesScalars) {
    bool isInRuns = plan.scalars.isContiguous(plan.reduction, lanes) ||
                    plan.scalars.isContiguous(plan.rows, lanes);
    // Windows cross the padding, which each element or vector must look for.
    constexpr double kInRunCycles = 1;
    cycles +=
        contraction.hasWindow && plan.scalars.isPiecewise() &&
                plan.reduction.dims.size() > 1
            ? (isInRuns ? kInRunCycles : cost::kPieceCycles) * rows * reduction
            : cost::getMove(rows * reduction, isInRuns, host);
  }
  plan.cycles = cycles * double(plan.outer.getSize());
  if (plan.stagesVectors || plan.isInPanels)
    chooseBlocks(plan, host);
  else
    chooseStreamingBlocks(plan, host);
  chooseClaims(plan, host);
  // After a long reduction the detour costs less than the unrolled code.
  constexpr int64_t kShortReduction = 256;
  plan.storesFromRegisters =
      plan.blockY == 1 && plan.reduction.getSize() <= kShortReduction &&
      !plan.keepsBlock() && !hasLongEpilogue(contraction.op->getResult(0));
  auto isLarge = [&](double count) {
    return 4 * count * double(plan.outer.getSize()) >
           double(4 * host.threads * host.l2Bytes);
  };
  if (plan.stagesVectors && plan.blockY == 1 && !plan.isDepthBlocked()) {
    plan.prefetchesVectors = isLarge(elements) && plan.getNumTaps() == 1 &&
                             isContiguous && !plan.numClaimants &&
                             plan.blockX < plan.x.steps.getSize();
    plan.prefetchesResults = isLarge(rows * columns);
  }
  bool isSpilled = 4 * elements > double(host.l2Bytes) / 4;
  // Tasks with one tile of rows each would all fetch the same panels.
  bool hasTime =
      plan.blockRows > plan.tileRows ||
      (plan.blockRows >= plan.rows.getSize() && rows > kMaxStreamedRows);
  plan.prefetchesPanels = plan.isInPanels && !plan.stagesVectors &&
                          plan.depth.isStatic() && isSpilled && hasTime;
  if (int64_t stride = plan.scalars.getStride(plan.depth).value_or(0);
      !plan.stagesScalars && plan.getNumTaps() == 1 && plan.tileRows > 1 &&
      4 * stride >= kCacheLineBytes)
    plan.scalarStride = stride;
  // A run is cut into a loop for each row, which must be worth starting.
  constexpr int64_t kLongRun = 128;
  plan.prefetchesScalars =
      (plan.scalarRun ? plan.scalarRun % kLongRun == 0
                      : plan.hasStreamingScalars() || plan.scalarStride) &&
      4 * rows * reduction > double(host.l2Bytes) / 4;
  plan.cycles = cost::addIdleThreads(
      plan.cycles,
      plan.outer.getSize() * plan.numSplits * countColumnBlocks(plan) *
          divideCeilSigned(plan.rows.getSize(), plan.blockRows),
      host);
  return plan;
}

MatmulPlan MatmulPlan::get(const Contraction &contraction, const Host &host,
                           llvm::function_ref<bool(Value)> isRepackable) {
  MatmulPlan alongN =
      *makePlan(contraction, host, {.alongM = false}, isRepackable);
  MatmulPlan alongM =
      *makePlan(contraction, host, {.alongM = true}, isRepackable);
  return alongM.cycles < alongN.cycles ? alongM : alongN;
}

std::optional<MatmulPlan> MatmulPlan::get(const Contraction &contraction,
                                          const Host &host,
                                          const MatmulTiling &tiling) {
  return makePlan(contraction, host, tiling, nullptr);
}

std::optional<MatmulPlan>
MatmulPlan::getRequested(vtensor::KernelOp kernel,
                         const Contraction &contraction, const Host &host,
                         llvm::function_ref<bool(Value)> isRepackable) {
  std::optional<MatmulTiling> tiling =
      MatmulTiling::parse(codegen::getRequestedTiling(kernel));
  return tiling ? makePlan(contraction, host, *tiling, isRepackable)
                : std::nullopt;
}

std::string MatmulPlan::str() const {
  return llvm::formatv(
      "outer products: {} x [{}/{} rows, {}/{} y, {}/{} x, {}/{} depth], {} "
      "taps, {} splits, {}x{} tile, vectors {}, scalars {}{}{}",
      outer.getSize(), rows.getSize(), blockRows, y.steps.getSize(), blockY,
      x.steps.getSize(), blockX, depth.getSize(), blockDepth, getNumTaps(),
      numSplits, tileRows, tileVectors,
      transposesVectors ? "transposed"
      : flatPitch       ? "flat"
      : stagesVectors   ? "staged"
                        : "in place",
      sharesScalars   ? "shared"
      : stagesScalars ? "staged"
      : scalarRun     ? "by address"
                      : "in place",
      transposesResults ? ", results transposed" : "",
      numClaimants ? ", rows claimed" : "");
}
