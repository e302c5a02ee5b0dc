//===- GPUTiles.cpp - How a GPU kernel will be cut into blocks ------------===//

#include "GPUTiles.h"

#include "Hopper.h"
#include "VTC/Dialect/VTensor/IR/NestedProducts.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Hardware/FusedTiles.h"
#include "VTC/Hardware/StreamTiles.h"
#include "VTC/Hardware/WarpgroupAttention.h"
#include "VTC/Hardware/WarpgroupTiles.h"

#include <cmath>
#include <numeric>

using llvm::divideCeilSigned;

namespace vtc::cost {

/// The rows and the columns of one tensor-core instruction.
constexpr int64_t kFragmentRows = 16, kFragmentColumns = 8;
constexpr int64_t kFragmentSums = kFragmentRows * kFragmentColumns;
constexpr int64_t kWarpSize = 32, kMaxWarps = 8;

static int64_t countCores(const Target &target) {
  return int64_t(std::ceil(target.cores));
}

static int64_t countLanes(const Target &target, const Operand &operand) {
  return std::max<int64_t>(int64_t(target.vectorBytes) / operand.elementBytes,
                           1);
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

static Window getOuterWindow(const Product &product) {
  return product.windows.size() > 1 ? product.windows.end()[-2] : Window();
}

/// How often a pixel is loaded if tiles of `size` results each load their
/// reach, in aligned vectors of `granule`. Padding is not loaded.
static double getHaloReads(const Window &window, int64_t size,
                           int64_t granule = 1) {
  int64_t shared = window.getReach(1) - window.stride;
  if (shared <= 0)
    return 1;
  int64_t before = divideCeilSigned(shared, 2), after = shared - before;
  auto overlap =
      double(llvm::alignTo(before, granule) + llvm::alignTo(after, granule));
  return 1 + overlap * double(divideCeilSigned(window.pixels, size) - 1) /
                 double(window.pixels * window.stride);
}

/// How often an implicit GEMM loads a pixel for one tile of columns.
static double getWindowReads(const Product &product) {
  double reads = 1;
  for (const Window &window : product.windows)
    reads *= double(window.taps * window.pixels) /
             double(product.lhs.hasFill ? window.pixels * window.stride
                                        : window.getReach(window.pixels));
  return reads;
}

static int64_t getImageGranule(const Target &target, const Product &product) {
  const Window &x = product.windows.back();
  return std::gcd(x.pixels * x.stride, countLanes(target, product.lhs));
}

/// Each thread loads the pixels under its own patch.
static Tiling getChannelsLastTiling(const Target &target,
                                    const Product &product) {
  constexpr int64_t kThreads = 128, kChannels = 32;
  const Window &x = product.windows.back();
  Window y = getOuterWindow(product);
  int64_t lanes = std::gcd<int64_t>(product.lhs.getMainRun(Role::Batch), 4);
  int64_t share = product.batches * product.rows / lanes /
                  (2 * kThreads * countCores(target));
  int64_t width = share >= 4 ? 4 : 2;
  int64_t height = share >= 8 && product.depth <= 9 ? 2 : 1;
  int64_t patches = product.rows / (x.pixels * y.pixels) *
                    divideCeilSigned(y.pixels, height) *
                    divideCeilSigned(x.pixels, width);
  Tiling tiling{
      getHaloReads(y, height) * getHaloReads(x, width),
      double(divideCeilSigned(patches, kThreads * lanes / kChannels))};
  tiling.resultWidth = lanes;
  tiling.isAlongBatch = true;
  return tiling;
}

static Tiling getDepthwiseTiling(const Target &target, const Product &product) {
  if (product.lhs.getMainRun(Role::Batch) > product.lhs.getMainRun(Role::Rows))
    return getChannelsLastTiling(target, product);
  constexpr int64_t kThreads = 256, kPatch = 4;
  const Window &x = product.windows.back();
  Window y = getOuterWindow(product);
  auto cutEvenly = [](int64_t size, int64_t limit) {
    return divideCeilSigned(size, divideCeilSigned(size, limit));
  };
  int64_t patches = divideCeilSigned(x.pixels, kPatch);
  int64_t threadsX = cutEvenly(patches, kWarpSize);
  if (int64_t padded =
          llvm::alignTo(threadsX, 2 * countLanes(target, product.lhs));
      threadsX == patches && 4 * padded <= 5 * threadsX)
    threadsX = padded;
  // Tall patches reuse more, but leave fewer threads to fill the card.
  int64_t allPatches = product.batches * (product.rows / x.pixels) * patches;
  auto height = int64_t(llvm::bit_floor(uint64_t(std::clamp<int64_t>(
      allPatches / (2 * countCores(target) * kThreads), 1, kPatch))));
  int64_t rows = height * cutEvenly(divideCeilSigned(y.pixels, height),
                                    kThreads / threadsX);
  int64_t columns = threadsX * kPatch;
  int64_t tiles = product.rows / (x.pixels * y.pixels) *
                  divideCeilSigned(y.pixels, rows) *
                  divideCeilSigned(x.pixels, columns);
  Tiling tiling{getHaloReads(y, rows) *
                    getHaloReads(x, columns, getImageGranule(target, product)),
                double(tiles)};
  // A row of the tile starts up to a vector early, to be aligned. What is
  // copied to shared memory is then read from there.
  int64_t lanes = countLanes(target, product.lhs);
  int64_t copied =
      y.getReach(rows) * llvm::alignTo(x.getReach(columns) + lanes - 1, lanes);
  tiling.lhsCopies = double(2 * product.batches * tiles * copied) /
                     (tiling.lhsReads * product.lhs.countPoints());
  return tiling;
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// The bytes of one element from each access that moves along the depth.
static int64_t countMovingBytes(const Nest &nest) {
  int64_t bytes = 0;
  for (const Access &access : nest.accesses)
    if (access.kind == Access::Kind::Load &&
        !nest.isStill(access, nest.select(Role::Depth)))
      bytes += access.elementBytes;
  return bytes;
}

/// For `few` rows, which each block loads, times a matrix that is read once.
static Tiling getStreamingTiling(const Target &target, const Product &product,
                                 ArrayRef<Nest> inlined, bool streamsRhs) {
  using hardware::StreamTiling;
  constexpr int64_t kThreads = 128, kResidentBlocks = 4;
  const Operand &matrix = streamsRhs ? product.rhs : product.lhs;
  auto [few, many] = streamsRhs ? std::pair(product.rows, product.columns)
                                : std::pair(product.columns, product.rows);
  int64_t depthRun = matrix.getMainRun(Role::Depth);
  int64_t run = matrix.getMainRun(streamsRhs ? Role::Columns : Role::Rows);
  bool isAlongDepth = depthRun >= run;

  // Neighbouring threads read neighbouring vectors, several rows each.
  int64_t lanes = countLanes(target, matrix);
  int64_t span = std::gcd(std::max(depthRun, run), lanes);
  auto [along, across] = isAlongDepth ? std::pair(product.depth, many)
                                      : std::pair(many, product.depth);
  int64_t threads = std::clamp<int64_t>(
      int64_t(llvm::PowerOf2Ceil(along / span)), 1,
      !isAlongDepth && span == lanes ? kWarpSize / 2 : kWarpSize);
  StreamTiling::Axis inner{span, threads},
      outer{few > 8 ? 4 : 8, kThreads / threads};
  while (outer.span > 1 && outer.getBlock() / 2 >= across)
    outer.span /= 2;

  StreamTiling plain{isAlongDepth ? outer : inner,
                     isAlongDepth ? inner : outer};
  int64_t steps = divideCeilSigned(product.depth, plain.k.getBlock());
  int64_t wanted = std::clamp<int64_t>(
      countCores(target) * kResidentBlocks /
          (product.batches * plain.countTiles(many, product.span)),
      1, StreamTiling::kMaxParts);
  plain.parts = divideCeilSigned(
      steps, std::max<int64_t>(divideCeilSigned(steps, wanted), 2));

  StreamTiling tile = plain;
  if (product.batches == 1 && few <= vtensor::kMaxSmallRows) {
    const Operand &rows = streamsRhs ? product.lhs : product.rhs;
    int64_t inlinedBytes = 0;
    for (const Nest &nest : inlined)
      inlinedBytes += int64_t(nest.countPoints()) * countMovingBytes(nest);
    int64_t rowBytes =
        rows.operations > 0 ? countMovingBytes(rows) : rows.elementBytes;
    if (matrix.accesses.size() > 1 &&
        llvm::any_of(rows.accesses, [](const Access &access) {
          return access.kind == Access::Kind::Lookup;
        }))
      rowBytes += hardware::StreamShape::kIndexBytes;
    tile =
        plain.widen({few, many, product.depth, rows.elementBytes, isAlongDepth,
                     product.span, rowBytes, inlinedBytes, countCores(target)});
  }
  auto getImbalance = [&](const StreamTiling &each) {
    int64_t blocks = each.countTiles(many, /*span=*/1) * each.parts;
    return std::max(target.cores / double(blocks), 1.0);
  };
  Tiling tiling;
  (streamsRhs ? tiling.lhsReads : tiling.rhsReads) =
      double(tile.countTiles(many, product.span));
  tiling.isStreaming = true;
  tiling.parts = tile.parts;
  tiling.joinsTiles = tile.countTilesPerRun(many, product.span) > 1;
  tiling.imbalance =
      1 + std::max(getImbalance(tile) - getImbalance(plain), 0.0);
  tiling.resultWidth = 2;
  return tiling;
}

namespace {
/// What one block does, if it has the whole depth.
struct Block {
  int64_t sums, warps;
  /// From the cache, in whole sectors; and into and out of shared memory.
  double loadedBytes, sharedBytes;
};

/// Keeps the tiling with which the busiest multiprocessor is done first. Small
/// tiles spread a product over the card, and large ones load less.
class TileChoice {
public:
  TileChoice(const Target &target, const Product &product)
      : target(target), product(product) {}

  void consider(const Tiling &tiling, int64_t tiles, const Block &block);

  Tiling best;

private:
  const Target &target;
  const Product &product;
  double bestCycles = INFINITY;
};
} // namespace

/// The weights are those of `TileSearch`, in cycles of one multiprocessor.
void TileChoice::consider(const Tiling &tiling, int64_t tiles,
                          const Block &block) {
  constexpr double kMemoryBytes = 11, kCacheBytes = 32, kSharedBytes = 128,
                   kProductBytes = 2048;
  constexpr double kLatency = 800, kStart = 200, kBarrier = 40, kEpilogue = 40;
  constexpr int64_t kResidentWarps = 32, kResidentBlocks = 16;
  constexpr int64_t kMaxParts = 64, kLeastDepth = 32, kMaxSums = 16384;
  if (block.sums > kMaxSums)
    return;
  auto sums = double(block.sums), warps = double(block.warps);
  auto bytes = double(product.lhs.elementBytes);
  double load = block.loadedBytes / kCacheBytes;
  double shared = block.sharedBytes / kSharedBytes;
  double multiply = sums * double(product.depth) * bytes / kProductBytes;
  double loop = std::max({load, shared, multiply}) +
                0.1 * (load + shared + multiply) + kBarrier;
  // It takes four warps to keep the schedulers busy.
  double alone =
      std::max(loop, 4 * multiply / std::min(warps, 4.0) + 4 * shared / warps);
  double store = 1.5 * 4 * sums / kCacheBytes;
  double end = std::max(store, kEpilogue * sums / (warps * kWarpSize));
  double operands = bytes *
                    (product.lhs.countPoints() + product.rhs.countPoints()) /
                    kMemoryBytes;
  int64_t cores = countCores(target);
  int64_t resident = std::min(kResidentWarps / block.warps, kResidentBlocks);

  for (int64_t parts = 1; parts <= kMaxParts;
       parts += std::max<int64_t>(parts / 2, 1)) {
    if (parts > 1 &&
        (tiles >= 2 * cores || parts * kLeastDepth > product.depth))
      break;
    // A block's phases follow each other, and only other blocks fill its gaps.
    int64_t blocks = divideCeilSigned(tiles * parts, cores);
    double busy = double(blocks) * (kStart + loop / double(parts) + store);
    double read = operands / double(std::max(tiles * parts, cores));
    double wait = double(divideCeilSigned(blocks, resident)) *
                  (2 * kLatency + read + alone / double(parts) + end);
    double cycles = std::max(busy, wait) + 0.2 * (busy + wait);
    // The last block to arrive joins the parts alone.
    if (parts > 1)
      cycles += 3 * kLatency + double(parts) * store;
    if (cycles >= bestCycles)
      continue;
    bestCycles = cycles;
    best = tiling;
    best.parts = parts;
    // In a small tile, more threads at work beat wider stores.
    best.resultWidth = block.sums < 512 ? 2 : 4;
  }
}

/// The sides of a tile that are worth trying on `extent`: `unit` times 1, 2, 3,
/// 4, 6, 8 and so on, until one covers it.
static SmallVector<int64_t, 12> getSides(const Target &target, int64_t extent,
                                         int64_t unit) {
  SmallVector<int64_t, 12> sides = {unit};
  while (sides.back() < extent && double(sides.back()) < target.tileSize) {
    auto units = uint64_t(sides.back() / unit);
    sides.push_back(unit * int64_t(units + std::max<uint64_t>(
                                               llvm::bit_floor(units) / 2, 1)));
  }
  return sides;
}

static Tiling getMatrixTiling(const Target &target, const Product &product,
                              ArrayRef<Nest> results) {
  if (auto tile = WarpgroupForecast::get(target, product, results)) {
    Tiling tiling{getWindowReads(product) *
                      double(divideCeilSigned(product.columns, tile->columns)),
                  double(divideCeilSigned(product.rows, tile->rows))};
    tiling.warpgroupUs = tile->us;
    return tiling;
  }

  // The side of 8 goes to the operand that wastes less of it.
  auto getPadded = [](int64_t m, int64_t n) {
    return llvm::alignTo(m, kFragmentRows) * llvm::alignTo(n, kFragmentColumns);
  };
  int64_t rowUnit = kFragmentRows, columnUnit = kFragmentColumns;
  if (getPadded(product.columns, product.rows) <
      getPadded(product.rows, product.columns))
    std::swap(rowUnit, columnUnit);

  TileChoice choice(target, product);
  double windowReads = getWindowReads(product);
  int64_t bytes = product.lhs.elementBytes;
  auto prefersDepth = [](const Operand &operand, Role role) {
    return operand.getMainRun(Role::Depth) >= operand.getMainRun(role);
  };
  bool lhsIsAlongDepth = prefersDepth(product.lhs, Role::Rows);
  bool rhsIsAlongDepth = prefersDepth(product.rhs, Role::Columns);
  // Short rows waste a part of the cache's lines.
  auto getLoadedBytes = [&](bool isAlongDepth, int64_t side) {
    auto [rows, length] = isAlongDepth ? std::pair(side, product.depth)
                                       : std::pair(product.depth, side);
    int64_t row = length * bytes;
    return double(rows) *
           double(llvm::alignTo(row, 32) + (row % 64 ? 64 : row % 128 / 2));
  };
  for (int64_t rows : getSides(target, product.rows, rowUnit)) {
    for (int64_t columns : getSides(target, product.columns, columnUnit)) {
      int64_t rowTiles = divideCeilSigned(product.rows, rows);
      int64_t columnTiles = divideCeilSigned(product.columns, columns);
      // The warps of a small tile split the depth.
      int64_t warps =
          std::min(rows * columns / kFragmentSums *
                       divideCeilSigned(product.depth, kFragmentColumns),
                   kMaxWarps);
      int64_t sums = rows * columns;
      double loaded = getLoadedBytes(lhsIsAlongDepth, rows) +
                      getLoadedBytes(rhsIsAlongDepth, columns);
      // Each element is written once, and read by a warp or by several.
      double shared =
          (2 + std::sqrt(double(std::min(sums / kFragmentSums, kMaxWarps)))) *
          double(rows + columns) * double(product.depth * bytes);
      choice.consider({windowReads * double(columnTiles), double(rowTiles)},
                      product.batches * rowTiles * columnTiles,
                      {sums, warps, loaded, shared});
    }
  }
  return choice.best;
}

static Tiling getHaloTiling(const Target &target, const Product &product) {
  const Window &x = product.windows.back();
  Window y = getOuterWindow(product);
  int64_t images = product.rows / (x.pixels * y.pixels);
  int64_t channels = product.depth / product.getNumTaps();
  int64_t granule = getImageGranule(target, product);
  auto bytes = double(product.lhs.elementBytes);

  if (target.warpgroupProductsPerUs > 0 && x.stride == 1 && y.stride == 1)
    if (auto tile = hardware::PatchTiling::get(
            {product.batches * images, y.pixels, x.pixels, channels,
             product.columns, product.getNumTaps(), product.lhs.elementBytes,
             countCores(target)}))
      return {getHaloReads(y, tile->getHeight()) *
                  getHaloReads(x, tile->width, granule) *
                  double(divideCeilSigned(product.columns, tile->filters)),
              double(images * divideCeilSigned(y.pixels, tile->getHeight()) *
                     divideCeilSigned(x.pixels, tile->width))};

  TileChoice choice(target, product);
  for (int64_t width : {8, 16, 32}) {
    for (int64_t height = std::max<int64_t>(kFragmentRows / width, 1);
         height <= 32 && height < 2 * std::max<int64_t>(y.pixels, 2);
         height *= 2) {
      int64_t patches = images * divideCeilSigned(y.pixels, height) *
                        divideCeilSigned(x.pixels, width);
      double haloReads =
          getHaloReads(y, height) * getHaloReads(x, width, granule);
      auto rows = double(channels * y.getReach(height));
      double patch =
          rows * bytes *
          double(llvm::alignTo(x.getReach(width) + granule - 1, granule));
      for (int64_t columns :
           getSides(target, product.columns, kFragmentColumns)) {
        int64_t columnTiles = divideCeilSigned(product.columns, columns);
        // A warp has at least one fragment. With more, it reuses what it reads.
        int64_t sums = height * width * columns;
        int64_t fragments = sums / kFragmentSums,
                warps = std::min(fragments, kMaxWarps);
        double reads = std::sqrt(double(fragments * warps)) *
                       double(channels * x.taps * (y.getReach(2) + y.taps) *
                              kFragmentColumns);
        double staged = patch + bytes * double(columns * product.depth);
        // A row of a patch straddles about one sector more than it fills.
        choice.consider({haloReads * double(columnTiles), double(patches)},
                        product.batches * patches * columnTiles,
                        {sums, warps, staged + rows * target.sectorBytes,
                         staged + 4 * reads});
      }
    }
  }
  return choice.best;
}

Tiling Tiling::get(const Target &target, const Product &product,
                   ArrayRef<Nest> results, ArrayRef<Nest> inlined) {
  if (product.isDepthwise())
    return getDepthwiseTiling(target, product);
  if (!product.windows.empty()) {
    const Operand &image = product.lhs;
    Group pixels = image.select(Role::Rows);
    bool hasRows = !pixels.empty() &&
                   llvm::all_of(image.accesses, [&](const Access &access) {
                     return llvm::is_contained(
                         {0, 1}, access.motions[pixels.back()].stride);
                   });
    return hasRows && product.depth >= 3 * product.getNumTaps()
               ? getHaloTiling(target, product)
               : getMatrixTiling(target, product, results);
  }
  int64_t maxRows = product.lhs.elementBytes == 4 ? kFragmentRows - 1 : 4;
  bool streamsLhs = product.columns < product.rows &&
                    (product.columns <= 2 || product.rows < kFragmentRows);
  if ((streamsLhs ? product.columns : product.rows) <= maxRows)
    return getStreamingTiling(target, product, inlined, !streamsLhs);
  return getMatrixTiling(target, product, results);
}

//===----------------------------------------------------------------------===//
// Inlined products
//===----------------------------------------------------------------------===//

FusedTiling FusedTiling::getWholeRows(const Target &target,
                                      const Product &product) {
  int64_t tiles = divideCeilSigned(
      product.rows,
      hardware::countWholeRows(product.batches, product.rows, product.columns,
                               countCores(target)));
  return {getWindowReads(product), double(tiles), product.batches * tiles,
          tiles, 1};
}

FusedTiling FusedTiling::getSeparable(const Target &target,
                                      const Product &depthwise,
                                      const Product &pointwise) {
  const Window &x = depthwise.windows.back();
  Window y = getOuterWindow(depthwise);
  int64_t images = std::max<int64_t>(pointwise.rows / (y.pixels * x.pixels), 1);
  hardware::SeparableShape shape{pointwise.batches * images,
                                 {y.pixels, y.stride, y.getReach(1)},
                                 {x.pixels, x.stride, x.getReach(1)},
                                 depthwise.getNumTaps(),
                                 pointwise.depth,
                                 pointwise.columns,
                                 depthwise.lhs.elementBytes,
                                 pointwise.lhs.elementBytes,
                                 countCores(target)};
  auto tile = hardware::SeparableTiling::choose(shape);
  int64_t rowTiles = images * divideCeilSigned(y.pixels, tile.height) *
                     divideCeilSigned(x.pixels, tile.width);
  int64_t columnTiles = divideCeilSigned(pointwise.columns, tile.columns);
  return {getHaloReads(y, tile.height) *
              getHaloReads(x, tile.width, getImageGranule(target, depthwise)) *
              double(columnTiles),
          double(rowTiles * columnTiles), tile.countBlocks(shape), rowTiles,
          columnTiles};
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

/// Counts the tiles of `positions` by `keys` that the band reaches, and cuts.
static void skipTiles(const Attention &attention, int64_t positions,
                      int64_t keys, AttentionTiling &tiling) {
  tiling.surveysKeys =
      attention.hasMasks && attention.keys > keys &&
      attention.positions > hardware::AttentionShape::kFewPositions;
  if (!tiling.surveysKeys ||
      attention.after >= attention.keys + attention.positions)
    return;
  auto clamp = [&](int64_t key) {
    return std::clamp<int64_t>(key, 0, attention.keys);
  };
  int64_t all = 0, visited = 0, clear = 0;
  for (int64_t first = 0; first < attention.positions; first += positions) {
    int64_t last = std::min(first + positions, attention.positions) - 1;
    all += attention.keys;
    visited += clamp(llvm::alignTo(clamp(last + attention.after + 1), keys)) -
               clamp(first - attention.before) / keys * keys;
    clear +=
        clamp(clamp(first + attention.after + 1) / keys * keys -
              int64_t(llvm::alignTo(clamp(last - attention.before), keys)));
  }
  tiling.visited = double(std::max<int64_t>(visited, 0)) / double(all);
  tiling.masked = std::max(tiling.visited - double(clear) / double(all), 0.0);
}

AttentionTiling AttentionTiling::get(const Target &target,
                                     const Attention &attention) {
  constexpr int64_t kMaxRows = 64, kMaxColumns = 256, kMaxParts = 64;
  constexpr int64_t kLeastKeyTiles = 4;
  int64_t tileRows =
      attention.hasSoftmax
          ? kMaxRows
          : vtensor::countNestedRows(attention.rows, countCores(target));
  int64_t rowTiles = divideCeilSigned(attention.rows, tileRows);
  int64_t columnTiles = divideCeilSigned(attention.width, kMaxColumns);

  // Keys are split if the card would not be full, but a part should read far
  // more than it writes.
  int64_t blocks = attention.groups * rowTiles * columnTiles;
  int64_t cores = countCores(target), bytes = attention.value.elementBytes;
  int64_t wanted =
      blocks >= 2 * cores
          ? 1
          : std::min(divideCeilSigned(4 * cores, blocks), kMaxParts);
  int64_t tileKeys = std::max<int64_t>(128 / bytes, 1);
  int64_t keyTiles = divideCeilSigned(attention.keys, tileKeys);
  int64_t partBytes =
      4 * std::min(attention.rows, tileRows) * (attention.width + 8);
  int64_t tileBytes = tileKeys * (attention.depth + attention.width) * bytes;
  int64_t share =
      std::max({divideCeilSigned(keyTiles, wanted),
                divideCeilSigned(16 * partBytes, tileBytes), kLeastKeyTiles});
  AttentionTiling tiling{rowTiles, columnTiles,
                         divideCeilSigned(keyTiles, share)};
  int64_t heads = attention.rows / std::max<int64_t>(attention.positions, 1);
  tiling.tileHeads = std::max<int64_t>(heads, 1);

  std::optional<hardware::WarpgroupAttention> hopper;
  if (target.warpgroupProductsPerUs > 0)
    hopper = hardware::WarpgroupAttention::choose(
        {attention.groups, heads, attention.positions, attention.keys,
         attention.depth, attention.width, attention.key.elementBytes, bytes,
         attention.hasSymbolicRows, tiling.parts > 1, cores});
  if (hopper) {
    tileRows = hopper->getRows();
    tileKeys = hopper->keys;
    if (hopper->separatesHeads)
      tiling.tileHeads = 1;
    tiling.rowTiles =
        heads / tiling.tileHeads *
        divideCeilSigned(tiling.tileHeads * attention.positions, tileRows);
    tiling.parts = 1;
    tiling.usesWarpgroups = true;
  }
  skipTiles(attention, divideCeilSigned(tileRows, tiling.tileHeads), tileKeys,
            tiling);
  return tiling;
}

} // namespace vtc::cost
