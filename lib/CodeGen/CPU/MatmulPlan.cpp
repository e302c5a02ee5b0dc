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

/// The cycles for one step of the reduction over all rows and columns, which
/// show what `tile` wastes on ragged edges and on loads.
static double getStepCycles(const MatmulPlan &plan, const Host &host,
                            const MatmulTiling &tile) {
  int64_t rows = tile.tileRows, vectors = tile.tileVectors;
  // The sums of a vast product would wait for each block of the depth far away.
  double blocking = plan.isVast && !plan.fitsWhole(vectors, host) ? 1.05 : 1;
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
  chooseBlocks(plan, host);
  // A tile of narrow vectors that skips through a wide block wastes parts of
  // lines, and the hardware does not fetch ahead for it. A shallow block is
  // quicker to stage in whole rows.
  constexpr int64_t kMinPanelDepth = 256;
  plan.stagesPanels =
      plan.stagesVectors && host.vectorBytes < kCacheLineBytes &&
      plan.getNumTaps() == 1 && plan.blockY == 1 && !plan.flatPitch &&
      plan.blockX > plan.tileVectors * lanes &&
      plan.blockDepth >= kMinPanelDepth;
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
  if (plan.hasStridedScalars() && !plan.keepsScalarsNear(host))
    plan.scalarStride = *plan.scalars.getStride(plan.depth);
  // A run is cut into a loop for each row, which must be worth starting.
  constexpr int64_t kLongRun = 128;
  plan.prefetchesScalars =
      (plan.scalarRun ? plan.scalarRun % kLongRun == 0
                      : plan.hasStreamingScalars() || plan.scalarStride) &&
      4 * rows * reduction > double(host.l2Bytes) / 4;
  plan.cycles = cost::addIdleThreads(plan.cycles, plan.countTasks(), host);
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
      : stagesPanels    ? "staged in panels"
      : stagesVectors   ? "staged"
                        : "in place",
      sharesScalars   ? "shared"
      : stagesScalars ? "staged"
      : scalarRun     ? "by address"
                      : "in place",
      transposesResults ? ", results transposed" : "",
      numClaimants ? ", rows claimed" : "");
}
