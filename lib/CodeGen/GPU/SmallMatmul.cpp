//===- SmallMatmul.cpp - Products that only stream a matrix ---------------===//
//
// With a few rows on the left, the time is that of reading the right operand,
// the weights, once. They go straight to registers in 16-byte loads, many at a
// time. A block keeps its range of the rows in shared memory, so the rows and
// their prologue cost one evaluation for each block, not for each load. This
// is the only schedule for the unaligned work of SmallProduct.h.
//
//===----------------------------------------------------------------------===//

#include "InlinedReductions.h"
#include "Product.h"
#include "VTC/CodeGen/Common/Footprint.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Hardware/StreamTiles.h"
#include "WarpTile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using hardware::StreamTiling;
using llvm::divideCeilSigned;
using Axis = StreamTiling::Axis;
using Values = IndexEmitter::Values;

/// Of a block, unless it is widened.
constexpr int64_t kThreads = 128;

namespace {
class SmallMatmul {
public:
  SmallMatmul(GPUEmitter &e, const Product &product);

  void emit();

private:
  int64_t countRowElementBytes() const;
  Values loadWeights(const Expr &step);
  Values multiply(const SharedTile &rows, const Expr &step, ValueRange weights,
                  Values sums);
  void reduceAndStore(Values sums, const Expr &tile, const Expr &part);

  GPUEmitter &e;
  const Product &product;
  const Product::Operand &lhs, &rhs;
  bool isAlongK;
  Axis n, k;
  int64_t tiles, parts, steps;
  /// The kernel's span, and the fewest tiles that are whole spans.
  int64_t span, tilesPerRun;

  Expr batch, firstN, firstK;
  Expr threadN, threadK;
};
} // namespace

SmallMatmul::SmallMatmul(GPUEmitter &e, const Product &product)
    : e(e), product(product), lhs(product.lhs), rhs(product.rhs),
      isAlongK(rhs.major == Major::K), span(vtensor::getSpan(e.getKernel())) {
  // Neighbouring threads read neighbouring vectors. Along k a whole warp does,
  // which leaves the sums to shuffles. Along n, 256 bytes are enough for the
  // memory, and narrow tiles need fewer parts.
  int64_t elementBytes = vtensor::getElementBytes(product.element);
  Axis inner{rhs.vectorWidth, kWarpSize};
  if (!isAlongK && inner.span * elementBytes == 16)
    inner.threads = 16;
  inner.threads = std::min<int64_t>(
      inner.threads,
      llvm::PowerOf2Ceil((isAlongK ? rhs.depth : rhs.size) / inner.span));
  Axis outer{lhs.size > 8 ? 4 : 8, kThreads / inner.threads};
  while (outer.span > 1 &&
         outer.getBlock() / 2 >= (isAlongK ? rhs.size : rhs.depth))
    outer.span /= 2;
  n = isAlongK ? outer : inner;
  k = isAlongK ? inner : outer;

  // ptxas starts the loads of one step before the last step's are used up.
  int64_t weightRegisters = divideCeilSigned(n.span * k.span * elementBytes, 4);
  int64_t registers =
      std::max<int64_t>(128, 48 + lhs.size * n.span +
                                 weightRegisters * (rhs.hasPrologue ? 4 : 2));
  e.budgetRegisters(registers);

  // One wave of blocks, each with 16 KB or more in flight, covers the memory's
  // latency several times over.
  int64_t wave = e.getGPU().multiprocessors *
                 e.getGPU().getResidentBlocks(kThreads, registers, 0);
  StreamTiling tiling{n, k};
  tiles = tiling.countTiles(rhs.size, span);
  int64_t allSteps = divideCeilSigned(rhs.depth, k.getBlock());
  int64_t wantedParts = std::clamp<int64_t>(wave / (product.batches * tiles), 1,
                                            StreamTiling::kMaxParts);
  int64_t rowsBytes =
      std::min(StreamTiling::kMaxRowsBytes, e.getGPU().sharedMemoryBytes);
  // Joining parts costs about as much as two steps.
  steps = std::min(
      {std::max<int64_t>(divideCeilSigned(allSteps, wantedParts), 2), allSteps,
       std::max<int64_t>(rowsBytes / (lhs.size * k.getBlock() * elementBytes),
                         1)});
  tiling.parts = divideCeilSigned(allSteps, steps);

  if (product.batchEnd == 1 && lhs.size <= vtensor::kMaxSmallRows)
    tiling = tiling.widen(
        {lhs.size, rhs.size, rhs.depth, elementBytes, isAlongK, span,
         countRowElementBytes(), countInlinedBytes(e.getKernel()),
         e.getGPU().multiprocessors, e.getGPU().sharedMemoryBytes});
  n = tiling.n;
  k = tiling.k;
  parts = tiling.parts;
  steps = divideCeilSigned(rhs.depth, k.getBlock() * parts);
  tiles = tiling.countTiles(rhs.size, span);
  tilesPerRun = tiling.countTilesPerRun(rhs.size, span);
}

int64_t SmallMatmul::countRowElementBytes() const {
  auto getFootprint = [&](const Product::Operand &operand) {
    Domain loops(Coords{product.batchEnd, operand.indexEnd, operand.kEnd});
    return Footprint::ofValue(loops, operand.tensor, operand.coords);
  };
  Footprint rows = getFootprint(lhs);
  int64_t bytes = lhs.hasPrologue ? countMovingBytes(rows, 2)
                                  : vtensor::getElementBytes(product.element);
  if (rows.hasLookup() && getFootprint(rhs).getAccesses().size() > 1)
    bytes += hardware::StreamShape::kIndexBytes;
  return bytes;
}

/// One vector for each index of the thread's span across the vectors.
Values SmallMatmul::loadWeights(const Expr &step) {
  Lanes lanes = e.getLanes(rhs.vectorWidth);
  Expr myN = firstN + threadN * n.span;
  Expr myK = firstK + step * k.getBlock() + threadK * k.span;
  Values vectors;
  for (int64_t i = 0; i < (isAlongK ? n.span : k.span); ++i) {
    TileElement place =
        isAlongK ? rhs.locate(batch, myN + i, myK + lanes.getIndex())
                 : rhs.locate(batch, myN + lanes.getIndex(), myK + i);
    vectors.push_back(
        e.evaluate(rhs.tensor, place.coords, lanes, place.predicate));
  }
  return vectors;
}

/// `sums` is indexed by m, then by the thread's n.
Values SmallMatmul::multiply(const SharedTile &rows, const Expr &step,
                             ValueRange weights, Values sums) {
  SmallVector<Values> w;
  for (Value vector : weights)
    w.push_back(unpackToF32(e, vector));
  Lanes lanes = e.getLanes(
      std::min(k.span, 16 / vtensor::getElementBytes(product.element)));
  Expr myK = step * k.getBlock() + threadK * k.span;

  for (int64_t m = 0; m < lhs.size; ++m) {
    Values x;
    for (int64_t i = 0; i < k.span; i += lanes.count)
      x.append(unpackToF32(e, rows.load(e, m, myK + i, lanes)));
    for (int64_t i = 0; i < k.span; ++i)
      for (int64_t j = 0; j < n.span; ++j) {
        Value &sum = sums[m * n.span + j];
        sum = e.create<LLVM::FMAOp>(x[i], isAlongK ? w[j][i] : w[i][j], sum);
      }
  }
  return sums;
}

void SmallMatmul::reduceAndStore(Values sums, const Expr &tile,
                                 const Expr &part) {
  // Shuffles add up the threads of a warp, and the result tile adds the warps.
  int64_t lanesAlongK =
      isAlongK ? k.threads : std::max<int64_t>(kWarpSize / n.threads, 1);
  auto add = [&](Value a, Value b) -> Value {
    return e.create<arith::AddFOp>(a, b);
  };
  for (Value &sum : sums)
    sum = e.reduceLanes(sum, lanesAlongK, add,
                        isAlongK ? 1 : kWarpSize / lanesAlongK);

  ResultTile result(e, span > 1 ? ResultLayout() : product.resultLayout,
                    lhs.size, n.getBlock(), k.threads / lanesAlongK);
  int64_t width = std::min(n.span, ResultLayout::kMaxVectorWidth);
  // With two vectors each, a quarter of a warp would meet in half the banks, so
  // four of its threads start with their second.
  Expr turn = isAlongK ? Expr(0) : threadN.floorDiv(4).mod(n.span / width);
  e.ifThen({lessThan(threadK.mod(lanesAlongK), 1)}, [&] {
    for (int64_t m = 0; m < lhs.size; ++m)
      for (int64_t j = 0; j < n.span; j += width) {
        Values terms;
        for (int64_t i = j; i < j + width; ++i)
          terms.push_back(e.getBuilder().createOrFold<arith::SelectOp>(
              e.getLoc(), e.emitGuard({lessThan(turn, 1)}),
              sums[m * n.span + i], sums[m * n.span + (i + width) % n.span]));
        result.put(threadK.floorDiv(lanesAlongK), m,
                   threadN * n.span +
                       (turn + j / width).mod(n.span / width) * width,
                   terms);
      }
  });
  Expr first = tile.floorDiv(tilesPerRun) * (tilesPerRun * n.getBlock());
  auto locate = [&](Expr m, Expr j) {
    return product.locateResult(batch, m, first + j);
  };
  SplitK split{batch * tiles + tile, part, product.batchEnd * tiles, parts};
  if (span > 1)
    result.finishRun(locate, split, tilesPerRun);
  else
    result.finish(locate, split);
}

void SmallMatmul::emit() {
  Coords block =
      e.launch({product.batchEnd, parts, tiles}, n.threads * k.threads);
  e.describe(llvm::formatv("tile {0}x{1}x{2}, parts {3}, steps {4}", lhs.size,
                           n.getBlock(), k.getBlock(), parts, steps));
  batch = block[0];
  firstK = block[1] * (steps * k.getBlock());
  firstN = block[2] * n.getBlock();
  Expr thread = e.getThread();
  threadN = isAlongK ? thread.floorDiv(k.threads) : thread.mod(n.threads);
  threadK = isAlongK ? thread.mod(k.threads) : thread.floorDiv(n.threads);

  // The loop is rotated so that the first weights are on their way while the
  // rows are reduced and staged.
  bool reducesFirst = readsInlinedReduction(rhs.tensor);
  if (reducesFirst)
    emitInlinedReductions(e);
  Values state = loadWeights(0);
  size_t numWeights = state.size();
  if (!reducesFirst)
    emitInlinedReductions(e);
  SharedTile rows = SharedTile::allocate(e, product.element, lhs.size,
                                         llvm::alignTo(steps * k.getBlock(), 8),
                                         /*stages=*/1, /*swizzleBytes=*/0);
  TileCopy::start(e, rows, lhs.tensor, [&](Expr m, Expr i) {
    return lhs.locate(batch, m, firstK + i);
  }).finish(e);
  commitCopies(e);
  waitForCopies(e, 0);
  e.barrier();

  auto addStep = [&](const Expr &step, ValueRange values) {
    return multiply(rows, step, values.take_front(numWeights),
                    values.drop_front(numWeights));
  };
  state.append(lhs.size * n.span, e.getFloat(e.getBuilder().getF32Type(), 0.0));
  state = e.fold(steps - 1, state, [&](Expr step, ValueRange values) {
    Values sums = addStep(step, values);
    Values next = loadWeights(step + 1);
    next.append(sums);
    return next;
  });
  reduceAndStore(addStep(steps - 1, state), block[2], block[1]);
}

LogicalResult codegen::emitSmallMatmul(GPUEmitter &e) {
  std::optional<Product> product = Product::get(e);
  if (!product || product->hasWindow ||
      getProduct(
          {product->lhs.indexEnd, product->rhs.indexEnd, product->lhs.kEnd})
          .hasSymbol())
    return failure();
  // A matrix times a vector or two streams the matrix just the same.
  if (product->rhs.size < product->lhs.size &&
      (product->rhs.size <= 2 || product->lhs.size < TensorCore::kM))
    product->transpose();

  // Past these, FMA units cannot keep up with the memory; tensor cores can.
  int64_t maxRows =
      product->element.isF32() ? TensorCore::kM - 1 : vtensor::kMaxSmallRows;
  // Dot products have no rows to share, and are plain reductions.
  if (product->lhs.size > maxRows || product->rhs.size == 1)
    return failure();
  SmallMatmul(e, *product).emit();
  return success();
}
