//===- CPUProduct.cpp - What products cost a CPU --------------------------===//
//
// A map never enters the loop of multiply-adds. It costs where an operand is
// staged, as often as the blocks stage it, and in the epilogue. It may also
// turn the vectors another way, or leave them part empty. The schedules are
// those of lib/CodeGen/CPU, in outline.
//
//===----------------------------------------------------------------------===//

#include "CPUProduct.h"

using llvm::divideCeilSigned;

namespace vtc::cost {

/// Storing a vector to a staged block, and finding its place.
constexpr double kStageCycles = 1.25;
/// Starting a loop over a row that is staged or stored.
constexpr double kRowCycles = 3;
/// A vector's share of transposing a square.
constexpr double kTurnCycles = 5;

bool isPacked(const Product &product, const Operand &operand) {
  return product.windows.empty() && operand.isConstant();
}

namespace {
/// An operand, and the side of the result that it has to itself.
struct Side {
  const Operand &operand;
  Role role;
  int64_t size;
};

/// Prices the steps that the schedules have in common.
class Pricer {
public:
  Pricer(const Target &target, int64_t elementBytes)
      : target(target), core(target),
        productCycles(double(core.lanes) * target.accessesPerUs /
                      (elementBytes == 2 ? target.halfProductsPerUs
                                         : target.singleProductsPerUs)) {}

  double multiply(int64_t rows, int64_t vectors) const;
  double stage(const Nest &operand, const Sweep &sweep) const;
  double stageTransposed(const Nest &operand, const Group &along,
                         const Group &across) const;
  double finish(ArrayRef<Nest> results, function_ref<Group(const Nest &)> along,
                int64_t reach) const;
  /// For turning the elements of `nest` in registers.
  double turn(const Nest &nest) const {
    return nest.countPoints() * kTurnCycles / double(core.lanes);
  }
  int64_t countTasks(double cycles) const {
    constexpr double kTasksPerCore = 8;
    return int64_t(std::clamp(cycles / kMinTaskCycles, 1.0,
                              std::ceil(target.cores) * kTasksPerCore));
  }

  const Target &target;
  CPUCore core;
  /// For one vector of multiply-adds, at the peak rate.
  double productCycles;
};

class ProductPricer : Pricer {
public:
  ProductPricer(const Target &target, const Product &product,
                ArrayRef<Nest> results)
      : Pricer(target, product.lhs.elementBytes), product(product),
        results(results), lhs{product.lhs, Role::Rows, product.rows},
        rhs{product.rhs, Role::Columns, product.columns} {}

  Cycles getCycles() const;

private:
  /// One way to run the product. The code generator chooses by a rougher guess
  /// than `cycles`, and the estimate has to be that of what it chooses.
  struct Way {
    Cycles cycles;
    double guess;
  };

  Cycles getDepthwise() const;
  /// For staging the image and finishing, where the lanes are `channels` of the
  /// one and `filters` of the other.
  double movePatches(Role channels, Role filters) const;
  std::optional<Way> getWinograd() const;
  Way getOuterProducts(const Side &vectors, const Side &scalars) const;
  Way getDotProducts() const;
  double guessMove(double elements, bool isContiguous) const {
    return elements * (isContiguous ? 2 / double(core.lanes) : 1.5);
  }
  double guessFetch(double elements) const {
    return elements * 9 / double(core.lanes);
  }
  double guessStaging(const Side &vectors, const Side &scalars,
                      bool stagesVectors) const;
  bool hasWholeVectors(const Operand &operand, const Group &group) const;
  bool readsInPlace(const Side &scalars) const;

  Group order(const Nest &nest, const Side &side) const;
  int64_t getRowLength(const Side &side) const;
  double stageImage(int64_t blockColumns) const;
  double stageVectors(const Side &side, int64_t blockColumns) const;
  double stageScalars(const Side &side) const;
  bool hasWindows(const Side &side) const {
    return side.role == Role::Rows && !product.windows.empty();
  }

  const Product &product;
  ArrayRef<Nest> results;
  Side lhs, rhs;
};
} // namespace

//===----------------------------------------------------------------------===//
// Common steps
//===----------------------------------------------------------------------===//

/// For one step of the depth. A small tile waits for its loads, or for its own
/// last step.
double Pricer::multiply(int64_t rows, int64_t vectors) const {
  constexpr int64_t kSums = 24, kMaxRows = 12, kMaxVectors = 8, kInFlight = 8;
  int64_t width =
      std::min({vectors, kMaxVectors, kSums / std::min<int64_t>(rows, 6)});
  int64_t height = std::min({rows, kMaxRows, kSums / width});
  auto loads = double(height + width);
  double step = std::max({double(height * width), loads, double(kInFlight)}) +
                0.2 * loads;
  return productCycles * step * double(rows) * double(vectors) /
         double(height * width);
}

double Pricer::stage(const Nest &operand, const Sweep &sweep) const {
  int64_t length = operand.getSize(sweep.along);
  return core.getCycles(operand, sweep) +
         operand.countPoints() / double(length) *
             (kRowCycles + kStageCycles * double(core.countVectors(length)));
}

double Pricer::stageTransposed(const Nest &operand, const Group &along,
                               const Group &across) const {
  return core.getTransposedCycles(operand, {along}, across, core.lanes) +
         operand.countPoints() * kStageCycles / double(core.lanes);
}

double Pricer::finish(ArrayRef<Nest> results,
                      function_ref<Group(const Nest &)> along,
                      int64_t reach) const {
  double cycles = 0;
  for (const Nest &nest : results) {
    Group group = along(nest);
    cycles += core.getCycles(nest, {group, reach}) +
              kRowCycles * nest.countPoints() / double(nest.getSize(group));
  }
  return cycles;
}

static Group selectOrigin(const Nest &nest, unsigned origin) {
  return nest.select([&](const Loop &loop) { return loop.origin == origin; });
}

/// The loop of the contraction, of those of `role`, along which `nest` is
/// contiguous.
static std::optional<unsigned> findContiguousOrigin(const Nest &nest,
                                                    Role role) {
  const Access *main = nest.getMainAccess();
  for (unsigned loop : nest.select(role)) {
    unsigned origin = nest.loops[loop].origin;
    if (main && nest.getRunLength(*main, selectOrigin(nest, origin)) > 1)
      return origin;
  }
  return std::nullopt;
}

/// Whether a register tile can read `operand` where it is.
static bool isStrided(const Operand &operand) {
  Group depth = operand.select(Role::Depth);
  return operand.isPlainLoad() &&
         operand.getMergedLoops(depth).size() == depth.size() &&
         (depth.empty() || operand.accesses[0].motions[depth.back()].length ==
                               operand.loops[depth.back()].extent);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// The loops of `nest` that vectors lie along if they run along `side`.
Group ProductPricer::order(const Nest &nest, const Side &side) const {
  if (hasWindows(side))
    return selectOrigin(nest, product.windows.back().loop);
  std::optional<unsigned> last;
  if (!results.empty())
    last = findContiguousOrigin(results.front(), side.role);
  if (!last && !isPacked(product, side.operand))
    last = findContiguousOrigin(side.operand, side.role);
  Group group = nest.select([&](const Loop &loop) {
    return loop.role == side.role && loop.origin != last;
  });
  if (last)
    group.append(selectOrigin(nest, *last));

  // Loops merge unless vectors would then straddle a gap in memory.
  const Access *main = nest.getMainAccess();
  int64_t run = main ? nest.getRunLength(*main, group) : 1;
  for (size_t count = 1; count < group.size(); ++count) {
    ArrayRef<unsigned> inner = ArrayRef(group).take_back(count);
    if (nest.getSize(inner) == run && 2 * run >= core.lanes &&
        nest.loops[inner.front()].origin !=
            nest.loops[*(group.end() - count - 1)].origin)
      return Group(inner);
  }
  return group;
}

/// The results along `side` that fill vectors without a gap.
int64_t ProductPricer::getRowLength(const Side &side) const {
  if (hasWindows(side))
    return product.windows.back().pixels;
  int64_t length = side.size;
  auto shorten = [&](const Nest &nest) {
    Group group = order(nest, side);
    if (group.size() < nest.select(side.role).size())
      length = std::min(length, nest.getSize(group));
  };
  if (!isPacked(product, side.operand))
    shorten(side.operand);
  if (!results.empty())
    shorten(results.front());
  return length;
}

/// A block is whole rows of the image, with a halo above and below. Each phase
/// of a stride is copied apart.
double ProductPricer::stageImage(int64_t blockColumns) const {
  const Window &x = product.windows.back();
  Window y = product.windows.size() > 1 ? product.windows.end()[-2] : Window();
  int64_t rows = std::min(y.pixels, std::max(blockColumns / x.pixels, y.taps));
  double halo = double(divideCeilSigned(y.pixels, rows) * y.getReach(rows)) /
                double(y.getReach(y.pixels));
  int64_t reach = std::max(y.getReach(rows) * x.getReach(x.pixels),
                           product.isDepthwise() ? blockColumns : 0);
  return halo * stage(product.lhs, {order(product.lhs, lhs), reach,
                                    /*cutsAtSeams=*/true, x.stride});
}

double ProductPricer::stageVectors(const Side &side,
                                   int64_t blockColumns) const {
  if (hasWindows(side))
    return stageImage(blockColumns);
  const Operand &operand = side.operand;
  if (isPacked(product, operand))
    return 0;
  Group along = order(operand, side), depth = operand.select(Role::Depth);
  if (!core.isContiguous(operand, along) && core.isContiguous(operand, depth) &&
      2 * product.depth >= core.lanes)
    return stageTransposed(operand, along, depth);
  return stage(operand,
               {along, blockColumns,
                /*cutsAtSeams=*/operand.getSize(along) <= blockColumns});
}

bool ProductPricer::readsInPlace(const Side &scalars) const {
  const Operand &operand = scalars.operand;
  bool isFilter = !product.windows.empty() && operand.isPlainLoad();
  // Tiles find the rows of a concat or of a table as they go.
  constexpr int64_t kMinRun = 32;
  Group depth = operand.select(Role::Depth);
  bool isAddressed =
      product.windows.empty() && operand.operations == 0 &&
      operand.gathers == 0 &&
      llvm::all_of(operand.accesses, [&](const Access &access) {
        return access.kind == Access::Kind::Lookup ||
               operand.getRunLength(access, depth) % kMinRun == 0;
      });
  return operand.elementBytes == 4 && !hasWindows(scalars) &&
         (isPacked(product, operand) || isFilter || isStrided(operand) ||
          isAddressed);
}

double ProductPricer::stageScalars(const Side &side) const {
  const Operand &operand = side.operand;
  if (readsInPlace(side))
    return 0;
  if (isPacked(product, operand))
    return operand.countPoints() * 2 * kStageCycles / double(core.lanes);
  Group along = operand.select(Role::Depth), rows = operand.select(side.role);
  if (!hasWindows(side)) {
    if (!core.isContiguous(operand, along) && core.isContiguous(operand, rows))
      along = rows;
    return stage(operand,
                 {along, operand.getSize(along), /*cutsAtSeams=*/true});
  }

  // Each window is copied whole.
  const Window &x = product.windows.back();
  double elements =
      double(product.batches) * double(side.size) * double(product.depth);
  if (core.isContiguous(operand, along))
    return stage(operand, {along}) * elements / operand.countPoints();
  // Vectors of pixels cross the ends of rows, and padding.
  constexpr double kWindowCycles = 4;
  return elements * (x.stride == 1 ? kWindowCycles /
                                         double(std::min(core.lanes, x.pixels))
                                   : 2) +
         stage(operand, {order(operand, side)}) * elements /
             operand.countPoints();
}

bool ProductPricer::hasWholeVectors(const Operand &operand,
                                    const Group &group) const {
  if (isPacked(product, operand) || group.empty())
    return true;
  return core.isContiguous(operand, group) &&
         llvm::all_of(operand.accesses, [&](const Access &access) {
           int64_t run = operand.getRunLength(access, group);
           return run == 1 || run >= operand.getSize(group) ||
                  run % core.lanes == 0 || !access.seams.empty();
         });
}

double ProductPricer::guessStaging(const Side &vectors, const Side &scalars,
                                   bool stagesVectors) const {
  auto batches = double(product.batches);
  double guess = 0;
  const Operand &wide = vectors.operand, &narrow = scalars.operand;
  if (stagesVectors && !wide.isConstant()) {
    Group along = order(wide, vectors), depth = wide.select(Role::Depth);
    bool isStrided = hasWindows(vectors) && product.windows.back().stride > 1;
    if (!hasWindows(vectors) && !core.isContiguous(wide, along) &&
        !depth.empty() && hasWholeVectors(wide, depth))
      guess += guessFetch(wide.countPoints());
    else
      guess += guessMove(wide.countPoints(),
                         !isStrided && hasWholeVectors(wide, along));
  }
  if (!readsInPlace(scalars)) {
    // The rows of an image that its padding keeps at its width follow each
    // other.
    bool isContiguous =
        hasWindows(scalars)
            ? product.windows.back().stride == 1 &&
                  (narrow.hasFill ||
                   product.windows.back().pixels % core.lanes == 0) &&
                  core.isContiguous(narrow, order(narrow, scalars))
            : hasWholeVectors(narrow, narrow.select(Role::Depth)) ||
                  (scalars.size > 1 &&
                   hasWholeVectors(narrow, narrow.select(scalars.role)));
    constexpr double kPieceCycles = 8;
    double elements = batches * double(scalars.size) * double(product.depth);
    guess += !isContiguous && narrow.hasFill
                 ? kPieceCycles * elements
                 : guessMove(elements, isContiguous);
  }
  return guess;
}

ProductPricer::Way ProductPricer::getOuterProducts(const Side &vectors,
                                                   const Side &scalars) const {
  int64_t length = getRowLength(vectors), rows = scalars.size;
  int64_t numVectors =
      divideCeilSigned(vectors.size, length) * core.countVectors(length);
  // Vectors run on from one row of a narrow image into the next.
  if (hasWindows(vectors)) {
    const Window &x = product.windows.back();
    numVectors = std::min(
        numVectors,
        core.countVectors(vectors.size / length *
                          divideCeilSigned(x.getReach(length), x.stride)));
  }
  Cycles cycles{multiply(rows, numVectors) * double(product.depth) *
                double(product.batches)};

  // The staged vectors take a quarter of the core's cache. Tasks cut the
  // columns before the rows.
  constexpr int64_t kMaxDepth = 1024, kMaxColumns = 1024, kMinRows = 64;
  int64_t taps = hasWindows(vectors) ? product.getNumTaps() : 1;
  int64_t blockDepth = divideCeilSigned(
      product.depth, divideCeilSigned(product.depth, kMaxDepth));
  auto budget = int64_t(target.coreCacheBytes) / 4 / 4;
  int64_t tasks =
      divideCeilSigned(countTasks(cycles.products), product.batches);
  int64_t width = numVectors * core.lanes;
  int64_t blockColumns = std::clamp<int64_t>(
      std::max(divideCeilSigned(width, tasks), int64_t(target.tileSize)), 1,
      std::clamp<int64_t>(budget * taps / blockDepth, 1, kMaxColumns));
  int64_t columnBlocks = divideCeilSigned(width, blockColumns);
  int64_t rowBlocks =
      std::min(divideCeilSigned(tasks, columnBlocks),
               std::max(rows / kMinRows,
                        divideCeilSigned(int64_t(std::ceil(target.cores)),
                                         columnBlocks * product.batches)));

  // What one tile of rows streams past needs no copy.
  constexpr int64_t kTileRows = 12;
  const Operand &streamed = vectors.operand;
  bool stagesVectors = rows > kTileRows || hasWindows(vectors) ||
                       !isStrided(streamed) ||
                       !core.isContiguous(streamed, order(streamed, vectors));
  if (stagesVectors)
    cycles.others +=
        double(std::min(rowBlocks, rows)) * stageVectors(vectors, blockColumns);
  // Scalars that many blocks need are staged once for all.
  cycles.others +=
      double(double(columnBlocks) > 2 * target.cores ? 2 : columnBlocks) *
      stageScalars(scalars);
  bool storesRuns =
      results.empty() || findContiguousOrigin(results.front(), vectors.role);
  bool turnsResults = !storesRuns && 2 * std::min(length, rows) >= core.lanes &&
                      findContiguousOrigin(results.front(), scalars.role);
  double turning = turnsResults ? turn(results.front()) : 0;
  cycles.others +=
      turning + finish(
                    results,
                    [&](const Nest &nest) {
                      return order(nest, turnsResults ? scalars : vectors);
                    },
                    turnsResults ? rows : std::min(width, blockColumns));
  // The sums leave their registers, and come back for the epilogue.
  cycles.others += 2 * double(product.batches * rows) * double(numVectors);

  double guess =
      cycles.products + guessStaging(vectors, scalars, stagesVectors) +
      turning +
      guessMove(double(product.batches * rows) * double(vectors.size),
                storesRuns || turnsResults);
  // The taps of a window load vectors that straddle lines.
  constexpr double kWindowSlowdown = 1.08;
  if (hasWindows(vectors))
    cycles.products *= kWindowSlowdown;
  return {cycles, guess};
}

ProductPricer::Way ProductPricer::getDotProducts() const {
  constexpr int64_t kTile = 8, kBlock = 256;
  constexpr double kReduceCycles = 7;
  auto [fewer, more] = std::minmax(product.rows, product.columns);
  auto batches = double(product.batches);
  Cycles cycles{batches * multiply(more, fewer) *
                    double(core.countVectors(product.depth)),
                batches * kReduceCycles * double(fewer) * double(more)};
  int64_t tasks =
      divideCeilSigned(countTasks(cycles.products), product.batches);
  double guess = cycles.products + cycles.others;
  for (auto [side, other] : {std::pair(&lhs, &rhs), std::pair(&rhs, &lhs)}) {
    const Operand &operand = side->operand;
    Group depth = operand.select(Role::Depth);
    bool isPlain = isPacked(product, operand) ||
                   (isStrided(operand) && core.isContiguous(operand, depth));
    if (isPlain && fewer <= kTile)
      continue;
    int64_t blocks = std::max(divideCeilSigned(other->size, kBlock),
                              other->size > side->size ? tasks : 1);
    double elements = double(blocks) * operand.countPoints();
    guess += hasWholeVectors(operand, depth)
                 ? guessFetch(elements)
                 : guessMove(elements, /*isContiguous=*/false);
    cycles.others +=
        double(blocks) *
        (isPlain
             ? operand.countPoints() * 2 * kStageCycles / double(core.lanes)
             : stage(operand, {depth, product.depth, /*cutsAtSeams=*/true}));
  }
  auto along = [&](const Side &side) {
    return finish(
        results, [&](const Nest &nest) { return nest.select(side.role); },
        std::min(side.size, kBlock));
  };
  cycles.others += std::min(along(lhs), along(rhs));
  return {cycles, guess};
}

double ProductPricer::movePatches(Role channels, Role filters) const {
  const Operand &image = product.lhs;
  Group lanes = image.select(channels);
  double cycles =
      findContiguousOrigin(image, channels)
          ? stage(image, {lanes, core.lanes})
          : stage(image, {order(image, lhs), product.rows}) + turn(image);
  if (results.empty())
    return cycles;
  if (findContiguousOrigin(results.front(), filters))
    return cycles + finish(
                        results,
                        [&](const Nest &nest) { return nest.select(filters); },
                        core.lanes);
  return cycles + turn(results.front()) +
         finish(
             results, [&](const Nest &nest) { return nest.select(Role::Rows); },
             product.rows);
}

std::optional<ProductPricer::Way> ProductPricer::getWinograd() const {
  constexpr int64_t kTile = 4, kPoints = 36;
  // To transform one vector of tiles, of sums or of filters.
  constexpr double kTransformCycles = 200;
  if (target.isExact || product.windows.size() != 2 ||
      product.windows[0].loop == product.windows[1].loop)
    return std::nullopt;
  int64_t tiles = product.rows;
  for (const Window &window : product.windows) {
    if (window.taps != 3 || window.stride != 1 || window.dilation != 1)
      return std::nullopt;
    tiles = divideCeilSigned(tiles, window.pixels) *
            divideCeilSigned(window.pixels, kTile);
  }
  int64_t channels = core.countVectors(product.depth / product.getNumTaps());
  int64_t filters = core.countVectors(product.columns);
  auto batches = double(product.batches);
  Cycles cycles{batches * multiply(tiles, filters) *
                    double(kPoints * channels * core.lanes),
                batches * kTransformCycles *
                    double(tiles * (channels + filters) +
                           channels * core.lanes * filters)};
  double guess = cycles.products + cycles.others;
  cycles.others += movePatches(Role::Depth, Role::Columns);
  return Way{cycles, guess};
}

Cycles ProductPricer::getDepthwise() const {
  const Window &x = product.windows.back();
  bool isChannelsLast =
      findContiguousOrigin(product.lhs, Role::Batch) ||
      (!results.empty() && findContiguousOrigin(results.front(), Role::Batch));
  if (product.windows.size() == 2 && product.batches >= core.lanes &&
      (isChannelsLast || 2 * x.pixels <= 3 * core.lanes))
    return {productCycles * double(core.countVectors(product.batches)) *
                double(product.rows * product.depth),
            movePatches(Role::Batch, Role::Batch)};

  // A whole plane goes by before its neighbour is read.
  int64_t plane = 1, width = x.pixels;
  for (const Window &window : product.windows)
    plane *= window.pixels;
  constexpr double kPlaneCycles = 60;
  double planes =
      double(product.batches) * double(product.rows) / double(plane);
  return {planes * multiply(plane / width, core.countVectors(width)) *
              double(product.depth),
          planes * kPlaneCycles + stageImage(plane) +
              finish(
                  results, [&](const Nest &nest) { return order(nest, lhs); },
                  plane)};
}

Cycles ProductPricer::getCycles() const {
  if (product.isDepthwise())
    return getDepthwise();
  SmallVector<Way, 3> ways = {getOuterProducts(rhs, lhs),
                              getOuterProducts(lhs, rhs)};
  if (product.windows.empty())
    ways.push_back(getDotProducts());
  if (std::optional<Way> winograd = getWinograd())
    ways.push_back(*winograd);
  return llvm::min_element(
             ways, [](const Way &a, const Way &b) { return a.guess < b.guess; })
      ->cycles;
}

Cycles getProductCycles(const Target &target, const Product &product,
                        ArrayRef<Nest> results) {
  return ProductPricer(target, product, results).getCycles();
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

Cycles getAttentionCycles(const Target &target, const Attention &attention,
                          ArrayRef<Nest> results) {
  // Few rows read keys and values in place; more have them packed for each
  // tile.
  constexpr int64_t kMaxStreamingRows = 12, kMinTileRows = 48,
                    kMaxTileRows = 192;
  // The maximum, the exponential and the sum, and the scores' trips to the
  // cache.
  constexpr double kSoftmaxOperations = 48;
  Pricer pricer(target, attention.key.elementBytes);
  const CPUCore &core = pricer.core;
  auto groups = double(attention.groups);
  int64_t rows = attention.rows, keyVectors = core.countVectors(attention.keys);

  Cycles cycles{groups *
                (pricer.multiply(rows, keyVectors) * double(attention.depth) +
                 pricer.multiply(rows, core.countVectors(attention.width)) *
                     double(attention.keys))};
  cycles.others = groups * double(rows) * double(keyVectors) *
                  (kSoftmaxOperations + attention.scoreOperations) *
                  core.getOperationCycles();

  // A copy that spares many tiles their work would cost a single step dear.
  int64_t tiles =
      attention.hasSymbolicRows
          ? 1
          : std::max(
                divideCeilSigned(rows, kMaxTileRows),
                std::min(divideCeilSigned(pricer.countTasks(cycles.products),
                                          attention.groups),
                         divideCeilSigned(rows, kMinTileRows)));
  for (const Operand *operand : {&attention.key, &attention.value}) {
    Group head = operand->select(Role::Depth);
    Group keys = operand->select(Role::Columns);
    bool isKey = operand == &attention.key;
    bool isAlongKeys = isKey && !core.isContiguous(*operand, head) &&
                       core.isContiguous(*operand, keys);
    Sweep sweep{isAlongKeys ? keys : head, attention.depth};
    cycles.others +=
        rows <= kMaxStreamingRows ? core.getCycles(*operand, sweep)
        : isKey && !isAlongKeys
            ? double(tiles) * pricer.stageTransposed(*operand, keys, head)
            : double(tiles) * pricer.stage(*operand, sweep);
  }

  auto getHead = [](const Nest &nest) { return nest.select(Role::Depth); };
  cycles.others += pricer.stage(attention.query,
                                {getHead(attention.query), attention.depth});
  for (const Operand &extra : attention.extras)
    cycles.others += core.getCycles(extra, {extra.select(Role::Columns)});
  cycles.others += pricer.finish(results, getHead, attention.width);
  return cycles;
}

} // namespace vtc::cost
