//===- WinogradPlan.cpp - How a 3x3 convolution is tiled ------------------===//

#include "WinogradPlan.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using vtensor::Contraction;
using Shared = WinogradPlan::Shared;

static std::optional<WinogradPlan> match(const Contraction &contraction) {
  SmallVector<unsigned> pixels = LoopGroup(contraction, contraction.mDims).dims;
  if (pixels.size() < 2)
    return std::nullopt;
  WinogradPlan plan = {Operand::getLhs(contraction),
                       Operand::getRhs(contraction)};
  SmallVector<unsigned> channels = contraction.kDims;
  for (Axis *axis : {&plan.x, &plan.y}) {
    *axis = Axis::get(contraction, plan.image,
                      LoopGroup(contraction, pixels.pop_back_val()));
    if (axis->taps.getSize() != WinogradPlan::kTaps || axis->stride != 1 ||
        axis->dilation != 1)
      return std::nullopt;
    llvm::erase(channels, axis->taps.dims.front());
  }
  plan.groups = LoopGroup(contraction, contraction.batchDims);
  plan.images = LoopGroup(contraction, pixels);
  plan.channels = LoopGroup(contraction, channels);
  plan.filters = LoopGroup(contraction, contraction.nDims);
  if (!plan.channels.isStatic() || !plan.filters.isStatic())
    return std::nullopt;
  return plan;
}

static int64_t countTiles(const Axis &axis) {
  return divideCeilSigned(axis.steps.getSize(), WinogradPlan::kTile);
}

/// The cycles from start to end, on all threads.
static double getElapsedCycles(const WinogradPlan &plan, const Host &host) {
  // To load, transform and store one vector of tiles or of filters.
  constexpr double kImageCycles = 300, kResultCycles = 280, kFilterCycles = 150;
  // The part of a miss in the second-level cache that is not hidden.
  constexpr double kVectorMissCycles = 1.5, kStageCycles = 1500;
  // To write over a vector that another core has read.
  constexpr double kVectorShareCycles = 8;
  constexpr auto kPoints = double(WinogradPlan::kPoints);

  int64_t lanes = host.getNumLanes(), tiles = plan.blockY * plan.blockX;
  int64_t rest = tiles % plan.tileRows;
  auto getStep = [&](int64_t rows) {
    return cost::getStep(rows * plan.tileVectors, rows + plan.tileVectors);
  };
  int64_t full = tiles / plan.tileRows;
  double step = double(full) * getStep(plan.tileRows);
  if (rest > 0)
    step += getStep(rest > plan.getShortRows() ? plan.tileRows
                                               : plan.getShortRows());

  auto channels = double(roundUp(plan.channels.getSize(), lanes));
  auto vectors = double(plan.blockFilters) / double(lanes);
  double image = double(tiles) * channels / double(lanes);
  double filters = channels * vectors;
  // For a block of tiles and one of filters.
  double product = kPoints * step * filters / double(plan.tileVectors) +
                   kResultCycles * double(tiles) * vectors;

  int64_t groups = plan.groups.getSize();
  int64_t filterBlocks =
      divideCeilSigned(plan.filters.getSize(), plan.blockFilters);
  int64_t tileBlocks = groups * plan.images.getSize() *
                       divideCeilSigned(countTiles(plan.y), plan.blockY) *
                       divideCeilSigned(countTiles(plan.x), plan.blockX);
  auto share = [&](int64_t tasks, double cycles) {
    return double(divideCeilSigned(tasks, host.threads)) * cycles +
           kStageCycles;
  };
  double miss = kPoints * kVectorMissCycles;
  double handOver = kPoints * kVectorShareCycles;
  if (plan.shared == Shared::Nothing)
    return share(tileBlocks * filterBlocks,
                 image * kImageCycles + filters * kFilterCycles + product);
  if (plan.shared == Shared::Filters)
    return share(groups * filterBlocks, filters * (kFilterCycles + handOver)) +
           share(tileBlocks,
                 image * kImageCycles +
                     double(filterBlocks) * (product + filters * miss));
  int64_t channelBlocks =
      divideCeilSigned(int64_t(channels), plan.blockChannels);
  return share(tileBlocks * channelBlocks,
               image * (kImageCycles + handOver) / double(channelBlocks)) +
         share(tileBlocks * filterBlocks,
               filters * kFilterCycles + image * miss + product);
}

std::optional<WinogradPlan> WinogradPlan::get(const Contraction &contraction,
                                              const Host &host,
                                              double directCycles) {
  std::optional<WinogradPlan> plan = match(contraction);
  if (!plan || host.isExact)
    return std::nullopt;
  int64_t lanes = host.getNumLanes(), channels = plan->channels.getSize();
  int64_t filters = plan->filters.getSize();
  plan->tileVectors = filters > lanes ? 2 : 1;
  int64_t maxRows = std::min<int64_t>(
      host.numVectorRegisters * 3 / 4 / plan->tileVectors, 12);
  constexpr int64_t kMinRows = 4;
  int64_t tileWidth = plan->tileVectors * lanes;
  // Vectors of points that fit the second-level cache.
  int64_t budget = host.l2Bytes / 4 / kPoints;

  // It rounds more than the direct sums do, so a draw goes to them.
  constexpr double kMargin = 0.9;
  double least = kMargin * directCycles / double(host.threads);
  std::optional<WinogradPlan> best;
  for (auto [shared, maxFilters] :
       {std::pair(Shared::Filters, 32), std::pair(Shared::Image, 32),
        std::pair(Shared::Nothing, 16), std::pair(Shared::Nothing, 32),
        std::pair(Shared::Nothing, 64)}) {
    bool sharesFilters = shared == Shared::Filters;
    plan->shared = shared;
    plan->blockFilters = getEvenBlock(filters, maxFilters, tileWidth);
    plan->blockChannels =
        getEvenBlock(channels, sharesFilters ? channels + lanes : 32, lanes);
    int64_t maxTiles = std::clamp<int64_t>(
        budget * 3 / 4 /
            (plan->blockFilters + (sharesFilters ? plan->blockChannels : 0)),
        4 * maxRows, 72);
    int64_t tilesY = countTiles(plan->y), tilesX = countTiles(plan->x);
    plan->blockX = tilesX <= maxTiles && plan->x.steps.isStatic()
                       ? tilesX
                       : getEvenBlock(tilesX, maxTiles, lanes / kTile);
    for (int64_t rows = std::clamp<int64_t>(maxTiles / plan->blockX, 1, tilesY);
         rows > 0; --rows) {
      plan->blockY = rows;
      // A small image may fill lower register tiles better.
      int64_t even = getEvenBlock(rows * plan->blockX, maxRows, 1);
      for (int64_t height : {maxRows, std::max(even, kMinRows)}) {
        plan->tileRows = height;
        if (double cycles = getElapsedCycles(*plan, host); cycles < least) {
          least = cycles;
          best = plan;
        }
      }
    }
  }
  return best;
}

std::string WinogradPlan::str() const {
  return llvm::formatv("winograd: [{}/{} y, {}/{} x, {}/{} channels, {}/{} "
                       "filters], {}x{} tile, {} shared",
                       countTiles(y), blockY, countTiles(x), blockX,
                       channels.getSize(), blockChannels, filters.getSize(),
                       blockFilters, tileRows, tileVectors,
                       shared == Shared::Filters ? "filters"
                       : shared == Shared::Image ? "image"
                                                 : "nothing");
}
