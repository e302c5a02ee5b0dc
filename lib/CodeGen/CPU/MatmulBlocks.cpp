//===- MatmulBlocks.cpp - How a tiled contraction is cut into tasks -------===//

#include "MatmulPlan.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;

constexpr int64_t kManyRows = 512;

static int64_t getLimit(int64_t requested, int64_t usual) {
  return requested ? requested : usual;
}

/// In elements. Each of the vectors, the scalars and the partial sums gets a
/// quarter of the second-level cache.
static int64_t getBudget(const Host &host) { return host.l2Bytes / 4 / 4; }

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

int64_t MatmulPlan::countTasks() const {
  return outer.getSize() * numSplits * countColumnBlocks(*this) *
         divideCeilSigned(rows.getSize(), blockRows);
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

/// Each block of columns stages whole windows anew. If the rows give enough
/// tasks, one shallow block has all columns.
static bool isWide(const MatmulPlan &plan, const Host &host) {
  constexpr int64_t kRowsPerThread = 128, kWideColumns = 512;
  return plan.stagesScalars && !plan.stagesVectors &&
         plan.depth.dims.size() > 1 && plan.scalars.isPiecewise() &&
         plan.rows.getSize() >= kRowsPerThread * host.threads &&
         plan.x.steps.getSize() <= kWideColumns;
}

/// Long rows of scalars keep a tile busy, however narrow the block.
static bool isLong(const MatmulPlan &plan) {
  constexpr int64_t kLongDepth = 256;
  return (plan.stagesVectors || plan.rows.getSize() >= kManyRows) &&
         plan.hasStreamingScalars() && plan.blockDepth >= kLongDepth;
}

static void chooseDepth(MatmulPlan &plan, const Host &host) {
  int64_t lanes = host.getNumLanes(), depth = plan.depth.getSize();
  // The scalars of a row of tiles take half of the first-level cache.
  int64_t maxDepth = host.l1Bytes / 2 / 4 / plan.tileRows / plan.getNumTaps();
  // Or they stream past one panel of vectors. Then no sums wait in memory, and
  // one task can take all rows.
  if (plan.hasStreamingScalars() && plan.fitsWhole(plan.tileVectors, host))
    maxDepth = std::max(maxDepth, depth);
  if (plan.keepsScalarsNear(host))
    maxDepth = host.l1Bytes / 4 / kCacheLineBytes;
  if (isWide(plan, host))
    maxDepth =
        std::min(maxDepth, getBudget(host) / roundUp(plan.x.steps.getSize(),
                                                     plan.tileVectors * lanes));
  maxDepth = getLimit(plan.tiling.blockDepth, maxDepth);
  plan.blockDepth =
      depth <= maxDepth
          ? depth
          : getEvenBlock(depth, maxDepth, maxDepth >= lanes ? lanes : 1);

  if (plan.scalarRun)
    plan.scalarRun = std::gcd(plan.scalarRun, plan.blockDepth);
}

static void chooseColumns(MatmulPlan &plan, const Host &host) {
  int64_t lanes = host.getNumLanes(), tileWidth = plan.tileVectors * lanes;
  int64_t numY = plan.y.steps.getSize(), budget = getBudget(host);
  int64_t width = roundUp(plan.x.steps.getSize(), lanes);
  constexpr int64_t kMaxColumns = 1024;
  int64_t maxColumns = std::min<int64_t>(
      budget / plan.blockDepth / plan.y.stride / plan.x.stride, kMaxColumns);

  if (plan.streamedVectors)
    maxColumns = tileWidth;

  // Columns are cut before rows, because each block of rows stages them anew.
  int64_t wanted = getWantedTasks(plan, host);
  int64_t minTiles = isLong(plan)                               ? 1
                     : plan.stagesVectors || plan.stagesScalars ? 4
                                                                : 2;
  int64_t share =
      std::max(divideCeilSigned(numY * width, wanted), minTiles * tileWidth);
  int64_t columns =
      getLimit(plan.tiling.blockColumns,
               isWide(plan, host) ? maxColumns : std::min(maxColumns, share));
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
}

static void chooseSharing(MatmulPlan &plan, const Host &host) {
  int64_t columnBlocks = countColumnBlocks(plan);
  // A stage of its own must save more than its barrier, and takes memory.
  constexpr int64_t kMinSpared = 256 << 10, kMaxShared = 8 << 20;
  int64_t scalars = plan.outer.getSize() * plan.rows.getSize() *
                    plan.depth.getSize() * plan.getNumTaps();
  plan.sharesScalars = plan.stagesScalars && columnBlocks > 2 * host.threads &&
                       scalars * (columnBlocks - 1) >= kMinSpared &&
                       scalars <= kMaxShared && plan.outer.isStatic() &&
                       plan.rows.isStatic() && plan.depth.isStatic();
}

static void chooseRows(MatmulPlan &plan, const Host &host) {
  int64_t numRows = plan.rows.getSize(), budget = getBudget(host);
  int64_t columnBlocks = countColumnBlocks(plan);
  int64_t wanted = getWantedTasks(plan, host);
  int64_t maxRows = roundUp(numRows, plan.tileRows);
  if (plan.stagesScalars && !plan.sharesScalars)
    maxRows = std::min(maxRows, budget / plan.blockDepth / plan.getNumTaps());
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
        std::max(numRows / (isLong(plan) ? 256 : 64),
                 divideCeilSigned(host.threads,
                                  columnBlocks * plan.outer.getSize())));
  maxRows = std::min(
      maxRows, roundUp(divideCeilSigned(numRows, rowBlocks), plan.tileRows));
  plan.blockRows = getEvenBlock(numRows, maxRows, plan.tileRows);
  if (!plan.transposesResults ||
      (plan.blockRows >= numRows && plan.rows.isStatic()))
    return;
  // Blocks are whole squares, and a short last one would waste its operands.
  int64_t granule = std::lcm(plan.tileRows, host.getNumLanes());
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

void cpu::chooseBlocks(MatmulPlan &plan, const Host &host) {
  if (!plan.stagesVectors && !plan.isInPanels)
    return chooseStreamingBlocks(plan, host);
  chooseDepth(plan, host);
  chooseColumns(plan, host);
  chooseSharing(plan, host);
  chooseRows(plan, host);
  chooseClaims(plan, host);
}
