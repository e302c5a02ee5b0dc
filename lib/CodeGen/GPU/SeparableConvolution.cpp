//===- SeparableConvolution.cpp - Depthwise, then pointwise ---------------===//
//
// A block computes a patch of pixels of the pointwise convolution. In each step
// a few channels of the image arrive in shared memory, halo included. The
// threads filter them, run the epilogue of the depthwise convolution, and leave
// the result as the tile that the tensor cores multiply. See Separable.h.
//
// Neighbouring threads filter the same pixels of neighbouring channels, which
// lie an odd number of vectors apart, so no stride brings them into one bank.
//
//===----------------------------------------------------------------------===//

#include "SeparableConvolution.h"

#include "VTC/Dialect/VTensor/IR/Separable.h"
#include "VTC/Hardware/FusedTiles.h"
#include "WarpTile.h"
#include "Window.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using hardware::SeparableTiling;
using llvm::divideCeilSigned;
using vtensor::Contraction;
using vtensor::Separable;
using Values = IndexEmitter::Values;

constexpr int64_t kRun = SeparableTiling::kRun;

namespace {
class SeparableSchedule {
public:
  SeparableSchedule(GPUEmitter &e, const Separable &separable,
                    const Contraction &depthwise, const Contraction &pointwise);

  void emit();

private:
  /// A row of at least `elements` for each channel of a step.
  SharedTile allocateChannels(int64_t elements);
  /// Those of the depthwise convolution, at its first pixel and tap.
  Coords getDepthwiseLoops(const Expr &channel) const;
  SmallVector<TileCopy, 2> load(const Expr &step, const Expr &stage,
                                const Guard &isLive);
  Values loadRun(const SharedTile &tile, const Expr &channel, const Expr &first,
                 int64_t count);
  Value filterRun(const Expr &stage, const Expr &channel, const Expr &pixel);
  void storeRun(const Expr &channel, const Expr &pixel, Value run);
  void filter(const Expr &step, const Expr &stage);

  GPUEmitter &e;
  const Separable &separable;
  const Contraction &depthwise, &pointwise;
  const WindowAxis &y, &x;
  /// The pointwise convolution.
  Convolution conv;
  Type element;
  int64_t depth, columns;
  Major weightsMajor;
  SeparableTiling tiling;
  /// The elements of the image in 16 bytes, those by which a row of the patch
  /// starts early to be aligned, and those of such a row.
  int64_t vectorWidth, lead, patchWidth;

  Expr image, firstRow, firstColumn, firstN;
  SharedTile patches, filters, weights, filtered;
};
} // namespace

static Convolution getPixels(const Separable &separable, const Contraction &c) {
  Convolution conv{c};
  conv.y.pixelDims = {separable.rowLoop};
  conv.y.pixels = separable.y.pixels;
  conv.x.pixelDims = {separable.columnLoop};
  conv.x.pixels = separable.x.pixels;
  conv.channelDims = c.kDims;
  for (unsigned dim : llvm::concat<const unsigned>(c.mDims, c.batchDims))
    if (dim != separable.rowLoop && dim != separable.columnLoop)
      conv.outerDims.push_back(dim);
  return conv;
}

SeparableSchedule::SeparableSchedule(GPUEmitter &e, const Separable &separable,
                                     const Contraction &depthwise,
                                     const Contraction &pointwise)
    : e(e), separable(separable), depthwise(depthwise), pointwise(pointwise),
      y(separable.y), x(separable.x), conv(getPixels(separable, pointwise)),
      element(getElementTypeOrSelf(pointwise.lhs)),
      depth(pointwise.getSize(pointwise.kDims)),
      columns(pointwise.getSize(pointwise.nDims)),
      weightsMajor(Product::of(pointwise).rhs.major) {
  int64_t imageBytes = vtensor::getElementBytes(depthwise.lhs.getType());
  tiling = SeparableTiling::choose(
      {std::max<int64_t>(pointwise.getSize(conv.outerDims), 1),
       {y.pixels, y.stride, y.getReach(1)},
       {x.pixels, x.stride, x.getReach(1)},
       y.taps * x.taps,
       depth,
       columns,
       imageBytes,
       vtensor::getElementBytes(element),
       e.getGPU().multiprocessors,
       std::min(e.getGPU().sharedMemoryBytes,
                hardware::SeparableShape().sharedBytes)});
  vectorWidth = 16 / imageBytes;
  lead = llvm::mod(-x.begin, std::gcd(x.end - x.begin, vectorWidth));
  patchWidth = llvm::alignTo(lead + x.getReach(tiling.width), vectorWidth);
}

SharedTile SeparableSchedule::allocateChannels(int64_t elements) {
  return SharedTile::allocate(
      e, getElementTypeOrSelf(depthwise.lhs), tiling.depth,
      (divideCeilSigned(elements, vectorWidth) | 1) * vectorWidth,
      tiling.stages, /*swizzleBytes=*/0);
}

Coords SeparableSchedule::getDepthwiseLoops(const Expr &channel) const {
  return substitute(separable.loops, conv.getLoops(image, 0, 0, 0, channel));
}

SmallVector<TileCopy, 2> SeparableSchedule::load(const Expr &step,
                                                 const Expr &stage,
                                                 const Guard &isLive) {
  // `locate` takes a channel, and a place among that channel's elements.
  auto start = [&](const SharedTile &tile, Value tensor, Major major,
                   TileCopy::Locator locate) {
    return TileCopy::start(
        e, tile.getStage(e, stage), tensor, [&](Expr k, Expr index) {
          if (major == Major::K)
            std::swap(k, index);
          Expr channel = step * tiling.depth + k;
          TileElement place = locate(channel, index);
          place.predicate.push_back(lessThan(channel, depth));
          llvm::append_range(place.predicate, isLive);
          return place;
        });
  };
  auto locatePixel = [&](Expr channel, Expr index) {
    Expr row = e.simplify(index.floorDiv(patchWidth));
    Expr column = e.simplify(index.mod(patchWidth));
    TileElement place{
        substitute(depthwise.lhsCoords, getDepthwiseLoops(channel)),
        {lessThan(row, y.getReach(tiling.height))}};
    for (const auto &[axis, coord] :
         {std::pair(&y, firstRow * y.stride + row),
          std::pair(&x, firstColumn * x.stride + column - lead)}) {
      place.coords[*axis->imageDim] = coord;
      place.predicate.append({coord - axis->begin, lessThan(coord, axis->end)});
    }
    return place;
  };
  auto locateTap = [&](Expr channel, Expr tap) {
    Coords loops = getDepthwiseLoops(channel);
    loops[y.tapDims.front()] = tap.floorDiv(x.taps);
    loops[x.tapDims.front()] = tap.mod(x.taps);
    return TileElement{substitute(depthwise.rhsCoords, loops),
                       {lessThan(tap, y.taps * x.taps)}};
  };
  auto locateWeight = [&](Expr channel, Expr n) {
    return TileElement{
        substitute(pointwise.rhsCoords,
                   conv.getLoops(image, 0, 0, firstN + n, channel)),
        {lessThan(firstN + n, columns)}};
  };
  return {start(patches, depthwise.lhs, Major::MN, locatePixel),
          start(filters, depthwise.rhs, Major::MN, locateTap),
          start(weights, pointwise.rhs, weightsMajor, locateWeight)};
}

/// At least `count` elements from `first` on, which starts a vector, as f32.
Values SeparableSchedule::loadRun(const SharedTile &tile, const Expr &channel,
                                  const Expr &first, int64_t count) {
  Values elements;
  for (int64_t i = 0; i < count; i += vectorWidth)
    elements.append(unpackToF32(
        e, tile.load(e, channel, first + i, e.getLanes(vectorWidth))));
  return elements;
}

/// The sums of the run from `pixel` of the tile on.
Value SeparableSchedule::filterRun(const Expr &stage, const Expr &channel,
                                   const Expr &pixel) {
  Type f32 = e.getBuilder().getF32Type();
  SharedTile patch = patches.getStage(e, stage);
  Values taps =
      loadRun(filters.getStage(e, stage), channel, 0, y.taps * x.taps);
  Expr corner = pixel.floorDiv(tiling.width) * y.stride * patchWidth +
                pixel.mod(tiling.width) * x.stride;
  Values sums(kRun, e.getFloat(f32, 0));
  for (int64_t i = 0; i < y.taps; ++i) {
    Values row = loadRun(patch, channel,
                         e.simplify(corner + i * y.dilation * patchWidth),
                         lead + x.getReach(kRun));
    for (int64_t j = 0; j < x.taps; ++j)
      for (auto [index, sum] : llvm::enumerate(sums))
        sum =
            e.create<LLVM::FMAOp>(row[lead + index * x.stride + j * x.dilation],
                                  taps[i * x.taps + j], sum);
  }
  return e.create<vector::FromElementsOp>(VectorType::get(kRun, f32), sums);
}

void SeparableSchedule::storeRun(const Expr &channel, const Expr &pixel,
                                 Value run) {
  if (!element.isF32())
    return filtered.store(e, channel, pixel, run);
  // The swizzle keeps only four channels apart, so the next four start with
  // their second vector.
  constexpr int64_t kHalf = kRun / 2;
  Values halves;
  for (int64_t first : {int64_t(0), kHalf})
    halves.push_back(e.create<vector::ShuffleOp>(
        run, run, llvm::to_vector(llvm::seq(first, first + kHalf))));
  Expr turn = e.simplify(channel.floorDiv(4).mod(2));
  for (int64_t i : {0, 1})
    filtered.store(e, channel, pixel + (turn + i).mod(2) * kHalf,
                   e.create<arith::SelectOp>(e.emitGuard({lessThan(turn, 1)}),
                                             halves[i], halves[1 - i]));
}

/// Fills `filtered`, with zeros past the last channel and pixel.
void SeparableSchedule::filter(const Expr &step, const Expr &stage) {
  Lanes lanes = e.getLanes(kRun);
  int64_t runs = tiling.depth * tiling.countPixels() / kRun;
  e.forEach(divideCeilSigned(runs, e.getNumThreads()), [&](Expr round) {
    Expr run = round * e.getNumThreads() + e.getThread();
    e.ifThen({lessThan(run, runs)}, [&] {
      Expr k = e.simplify(run.mod(tiling.depth));
      Expr pixel = e.simplify(run.floorDiv(tiling.depth)) * kRun;
      e.setAnchor(depthwise.op->getResult(0), filterRun(stage, k, pixel));

      Expr channel = step * tiling.depth + k;
      Expr row = firstRow + e.simplify(pixel.floorDiv(tiling.width));
      Expr column =
          firstColumn + e.simplify(pixel.mod(tiling.width)) + lanes.getIndex();
      Guard exists = {lessThan(channel, depth), lessThan(row, y.pixels),
                      lessThan(column, x.pixels)};
      Coords loops = conv.getLoops(image, row, column, 0, channel);
      storeRun(k, pixel,
               e.evaluate(pointwise.lhs, substitute(pointwise.lhsCoords, loops),
                          lanes, exists));
    });
  });
}

void SeparableSchedule::emit() {
  Coords block = e.launch(
      {getExtent(pointwise, conv.outerDims), ceilDiv(y.pixels, tiling.height),
       ceilDiv(x.pixels, tiling.width), ceilDiv(columns, tiling.columns)},
      SeparableTiling::kWarps * kWarpSize);
  int64_t steps = divideCeilSigned(depth, tiling.depth);
  e.describe(llvm::formatv("tile {0}x{1}x{2}x{3}, steps {4}, stages {5}",
                           tiling.height, tiling.width, tiling.columns,
                           tiling.depth, steps, tiling.stages));
  image = block[0];
  firstRow = block[1] * tiling.height;
  firstColumn = block[2] * tiling.width;
  firstN = block[3] * tiling.columns;

  int64_t columnWarps = SeparableTiling::kWarps / tiling.pixelWarps;
  int64_t warpM = tiling.countPixels() / tiling.pixelWarps;
  int64_t warpN = tiling.columns / columnWarps;
  Expr firstM = e.getWarp().floorDiv(columnWarps) * warpM;
  Expr myN = e.getWarp().mod(columnWarps) * warpN;
  WarpTile warp(e, element, warpM, warpN);
  // Rows of 16-bit elements that no copy can move wait in registers.
  bool holdsCopies = !element.isF32() || vectorWidth > 4;
  e.budgetRegisters(warpM * warpN / kWarpSize + y.taps * x.taps +
                    (holdsCopies ? 100 : 80));

  const TensorCore &core = warp.getCore();
  patches = allocateChannels(y.getReach(tiling.height) * patchWidth);
  filters = allocateChannels(y.taps * x.taps);
  bool isAlongK = weightsMajor == Major::K;
  weights =
      SharedTile::allocate(e, element, isAlongK ? tiling.columns : tiling.depth,
                           isAlongK ? tiling.depth : tiling.columns,
                           tiling.stages, core.getSwizzleBytes(weightsMajor));
  filtered =
      SharedTile::allocate(e, element, tiling.depth, tiling.countPixels(),
                           /*stages=*/1, core.getSwizzleBytes(Major::MN));

  auto compute = [&](Expr step, Expr stage, ValueRange sums) {
    // If all steps fit at once, the pipeline puts no barrier between them.
    if (steps > 1 && steps <= tiling.stages)
      e.barrier();
    filter(step, stage);
    e.barrier();
    return warp.addTiles({filtered, Major::MN, firstM},
                         {weights.getStage(e, stage), weightsMajor, myN}, 0,
                         tiling.depth,
                         canUseTensorCores(e.getGPU(), element, depth), sums);
  };
  Values sums = runPipeline(
      e, steps, tiling.stages, warp.getZeros(),
      [&](Expr step, Expr stage, Guard isLive) {
        return load(step, stage, isLive);
      },
      compute);

  ResultTile result(e, conv.getResultLayout(e.getKernel()),
                    tiling.countPixels(), tiling.columns, /*slices=*/1);
  warp.put(
      sums, result, 0, [&](Expr m) { return firstM + m; },
      [&](Expr n) { return myN + n; });
  result.finish(
      [&](Expr m, Expr n) {
        return conv.locateResult(
            image, firstRow + e.simplify(m.floorDiv(tiling.width)),
            firstColumn + e.simplify(m.mod(tiling.width)), firstN + n);
      },
      {0, 0, 1, /*parts=*/1});
}

LogicalResult codegen::emitSeparableConvolution(GPUEmitter &e) {
  std::optional<Contraction> depthwise =
      vtensor::getInlinedProduct(e.getKernel());
  std::optional<Contraction> pointwise =
      depthwise ? getContraction(e) : std::nullopt;
  if (!pointwise)
    return failure();
  std::optional<Separable> separable = Separable::match(*depthwise, *pointwise);
  // The filtered image is gone by the time of the stores.
  vtensor::ProductReads reads(*depthwise, pointwise->loops);
  auto readsImage = [&](vtensor::StoreOp store) {
    return llvm::any_of(store->getOperands(), [&](Value operand) {
      return reads.readsProduct(operand);
    });
  };
  if (!separable || llvm::any_of(getStores(e.getKernel()), readsImage))
    return failure();
  SeparableSchedule(e, *separable, *depthwise, *pointwise).emit();
  return success();
}
