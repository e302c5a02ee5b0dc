//===- TiledMatmul.cpp - Matrix products and implicit GEMM ----------------===//
//
// A block computes one tile of the result, or one part of its sums. Tiles of
// both operands stream through shared memory, where they are dense whatever
// their maps were. A convolution's window is one more such map.
// Before a norm or a softmax, the tile is whole rows; see WholeRows.h.
//
//===----------------------------------------------------------------------===//

#include "Product.h"
#include "TileSearch.h"
#include "WarpTile.h"
#include "WholeRows.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using llvm::divideCeilSigned;
using Values = IndexEmitter::Values;

namespace {
/// The extent of one warp along m, n or k, and the warps side by side.
struct Side {
  int64_t getBlock() const { return warp * warps; }

  int64_t warp, warps;
};

struct Tiling {
  int64_t getNumWarps() const { return m.warps * n.warps * k.warps; }
  std::array<TileSize, 6> getSizes() const {
    return {{{"warp_m", m.warp},
             {"warp_n", n.warp},
             {"warp_k", k.warp},
             {"warps_m", m.warps},
             {"warps_n", n.warps},
             {"warps_k", k.warps}}};
  }

  Side m, n, k;
};

class TiledMatmul {
public:
  TiledMatmul(GPUEmitter &e, const Product &product, WholeRows *rows = nullptr);

  LogicalResult chooseTiling();
  void emit();

private:
  std::optional<TileWork> getWork(const Tiling &candidate) const;

  SharedTile allocate(const Product::Operand &operand, int64_t size);

  GPUEmitter &e;
  const Product &product;
  const Product::Operand &lhs, &rhs;
  WholeRows *rows;
  int64_t elementBytes;
  bool usesTensorCores;
  /// The k of the innermost step.
  int64_t depth;
  Tiling tiling;
  Pipelining pipelining;
};
} // namespace

TiledMatmul::TiledMatmul(GPUEmitter &e, const Product &product, WholeRows *rows)
    : e(e), product(product), lhs(product.lhs), rhs(product.rhs), rows(rows),
      elementBytes(vtensor::getElementBytes(product.element)),
      usesTensorCores(
          canUseTensorCores(e.getGPU(), product.element, lhs.depth)),
      depth(usesTensorCores ? TensorCore(e, product.element).getK()
                            : WarpTile::kExactDepth) {}

//===----------------------------------------------------------------------===//
// Tiling
//===----------------------------------------------------------------------===//

/// The sides worth trying on `extent`: those that no smaller one would cover.
static SmallVector<Side> getSides(int64_t extent, int64_t unit,
                                  ArrayRef<int64_t> unitsPerWarp) {
  SmallVector<Side> sides;
  int64_t units = divideCeilSigned(extent, unit);
  for (int64_t warps : {1, 2, 4, 8})
    for (int64_t count : unitsPerWarp) {
      if (count * (warps - 1) < units)
        sides.push_back({count * unit, warps});
      if (count * warps >= units)
        break;
    }
  return sides;
}

std::optional<TileWork> TiledMatmul::getWork(const Tiling &candidate) const {
  auto [m, n, k] = candidate;
  int64_t warps = candidate.getNumWarps();
  int64_t sums = m.warp * n.warp / kWarpSize;
  // Keeps the unrolled step, and with it the compile time, small.
  int64_t products = sums / 4 * (k.warp / depth);
  if (warps > 8 || products > 128 || (!usesTensorCores && sums > 64))
    return std::nullopt;

  TileWork work{};
  work.tiles = product.batches * divideCeilSigned(lhs.size, m.getBlock()) *
               divideCeilSigned(rhs.size, n.getBlock());
  work.threads = warps * kWarpSize;
  work.registers = 40 + sums + (m.warp + n.warp) / 4;
  work.steps = divideCeilSigned(lhs.depth, k.getBlock());
  work.isSymbolic =
      getProduct({product.batchEnd, lhs.indexEnd, rhs.indexEnd, lhs.kEnd})
          .hasSymbol();
  work.keepsWholeSums = rows != nullptr;
  work.multiplyAdds = m.getBlock() * n.getBlock() * k.getBlock();
  work.sharedAccesses = warps * (m.warp + n.warp) * k.warp * elementBytes / 128;

  for (auto [operand, side] : {std::pair(&lhs, m), std::pair(&rhs, n)}) {
    int64_t elements = side.getBlock() * k.getBlock();
    work.stageBytes += elements * elementBytes;

    // Short rows waste sectors, and less so the lines of the L2 cache.
    int64_t used = std::min(side.getBlock(), operand->size);
    int64_t usedK = std::min(k.getBlock(), operand->depth);
    bool isAlongK = operand->major == Major::K;
    int64_t rowBytes = (isAlongK ? usedK : used) * elementBytes;
    work.globalBytes +=
        (isAlongK ? used : usedK) * (llvm::alignTo(rowBytes, 32) +
                                     (rowBytes % 64 ? 64 : rowBytes % 128 / 2));

    // A thread holds an address for each load, or else its data.
    int64_t loads =
        divideCeilSigned(elements, work.threads * operand->vectorWidth);
    bool isAsync =
        !operand->hasPrologue && operand->vectorWidth * elementBytes >= 4;
    if (loads > (isAsync || operand->vectorWidth > 1 ? 8 : 16)) {
      // Whole rows may leave no smaller tile. Their copy is then a loop.
      if (!rows || k.getBlock() > depth)
        return std::nullopt;
      work.sharedAccesses += loads * warps;
      continue;
    }
    work.registers += loads * (isAsync ? 2 : 3 + operand->vectorWidth);
    work.sharedAccesses += loads * warps;
  }
  if (work.registers > 240)
    return std::nullopt;

  work.resultSharedBytes = ResultTile::getSizeBytes(
      product.resultLayout, m.getBlock(), n.getBlock(), k.warps);
  work.resultElements = m.getBlock() * n.getBlock();
  return work;
}

LogicalResult TiledMatmul::chooseTiling() {
  TileSearch search(e, product.element, usesTensorCores,
                    static_cast<double>(product.batches) *
                        (lhs.size + rhs.size) * lhs.depth * elementBytes);
  SmallVector<Side> ms = getSides(lhs.size, TensorCore::kM, {1, 2, 3, 4});
  SmallVector<Side> ns = getSides(rhs.size, TensorCore::kN, {1, 2, 3, 4, 6, 8});
  SmallVector<Side> ks = getSides(lhs.depth, depth, {1, 2, 3, 4, 6, 8});
  if (rows) {
    llvm::erase_if(ms,
                   [&](Side m) { return m.getBlock() != rows->getCount(); });
    ns.clear();
    for (int64_t warps : {1, 2, 4, 8})
      if (int64_t units = divideCeilSigned(rhs.size, TensorCore::kN * warps);
          units <= 8)
        ns.push_back({units * TensorCore::kN, warps});
  }
  for (Side m : ms)
    for (Side n : ns)
      for (Side k : ks)
        if (std::optional<TileWork> work = getWork({m, n, k});
            work && search.consider(*work, Tiling{m, n, k}.getSizes()))
          tiling = {m, n, k};
  std::optional<Pipelining> best = search.finish();
  if (!best)
    return failure();
  pipelining = *best;
  e.budgetRegisters(
      std::max<int64_t>(getWork(tiling)->registers, rows ? 128 : 96));
  return success();
}

//===----------------------------------------------------------------------===//
// Emission
//===----------------------------------------------------------------------===//

SharedTile TiledMatmul::allocate(const Product::Operand &operand,
                                 int64_t size) {
  int64_t height = size, width = tiling.k.getBlock();
  if (operand.major == Major::MN)
    std::swap(height, width);
  // Exact products read an MN-major tile along its rows, which needs no help.
  int64_t swizzleBytes =
      !usesTensorCores && operand.major == Major::MN
          ? 0
          : TensorCore(e, product.element).getSwizzleBytes(operand.major);
  return SharedTile::allocate(e, product.element, height, width,
                              pipelining.stages, swizzleBytes);
}

void TiledMatmul::emit() {
  int64_t blockM = tiling.m.getBlock(), blockN = tiling.n.getBlock();
  Expr tilesM = ceilDiv(lhs.indexEnd, blockM),
       tilesN = ceilDiv(rhs.indexEnd, blockN);
  Expr steps = lhs.kEnd.hasSymbol() ? ceilDiv(lhs.kEnd, tiling.k.getBlock())
                                    : pipelining.steps;

  // Blocks that run together cover a band of rows, so that what they read of
  // both operands stays in the L2 cache.
  int64_t band = rhs.size > 8 * blockN
                     ? std::gcd<int64_t>(tilesM.asConstant().value_or(1), 8)
                     : 1;
  Coords block = e.launch(
      {product.batchEnd, pipelining.parts, tilesM.floorDiv(band), tilesN, band},
      tiling.getNumWarps() * kWarpSize);
  e.describe(llvm::formatv("tile {0}x{1}x{2}, warps {3}x{4}x{5}, {6}", blockM,
                           blockN, tiling.k.getBlock(), tiling.m.warps,
                           tiling.n.warps, tiling.k.warps, pipelining.str()));
  Expr batch = block[0], part = block[1];
  Expr tileM = block[2] * band + block[4], tileN = block[3];
  Coords place =
      delinearize(e.getWarp(), ArrayRef<int64_t>{tiling.k.warps, tiling.m.warps,
                                                 tiling.n.warps});
  Coords origin = {place[1] * tiling.m.warp, place[2] * tiling.n.warp,
                   place[0] * tiling.k.warp};

  SharedTile a = allocate(lhs, blockM), b = allocate(rhs, blockN);
  auto load = [&](Expr step, Expr stage, Guard isLive) {
    Expr firstK = (part * steps + step) * tiling.k.getBlock();
    auto start = [&](const Product::Operand &operand, const SharedTile &tile,
                     const Expr &first) {
      return TileCopy::start(
          e, tile.getStage(e, stage), operand.tensor, [&](Expr i, Expr k) {
            if (operand.major == Major::MN)
              std::swap(i, k);
            TileElement element = operand.locate(batch, first + i, firstK + k);
            llvm::append_range(element.predicate, isLive);
            return element;
          });
    };
    return SmallVector<TileCopy, 2>{start(lhs, a, tileM * blockM),
                                    start(rhs, b, tileN * blockN)};
  };

  WarpTile warp(e, product.element, tiling.m.warp, tiling.n.warp);
  auto compute = [&](Expr step, Expr stage, ValueRange sums) {
    return warp.addTiles({a.getStage(e, stage), lhs.major, origin[0]},
                         {b.getStage(e, stage), rhs.major, origin[1]},
                         origin[2], tiling.k.warp, usesTensorCores, sums);
  };
  Values sums =
      runPipeline(e, steps, pipelining.stages, warp.getZeros(), load, compute);

  ResultTile result(e, product.resultLayout, blockM, blockN, tiling.k.warps);
  warp.put(
      sums, result, place[0], [&](Expr m) { return origin[0] + m; },
      [&](Expr n) { return origin[1] + n; });
  if (rows)
    return rows->finish(result, batch, tileM * blockM);
  result.finish(
      [&](Expr m, Expr n) {
        return product.locateResult(batch, tileM * blockM + m,
                                    tileN * blockN + n);
      },
      {(batch * tilesM + tileM) * tilesN + tileN, part,
       product.batchEnd * tilesM * tilesN, pipelining.parts});
}

static LogicalResult tryToEmit(TiledMatmul matmul) {
  if (failed(matmul.chooseTiling()))
    return failure();
  matmul.emit();
  return success();
}

LogicalResult codegen::emitTiledMatmul(GPUEmitter &e) {
  if (std::optional<WholeRows> rows = WholeRows::match(e))
    return tryToEmit({e, rows->getProduct(), &*rows});
  std::optional<Product> product = Product::get(e);
  // Dot products have nothing to reuse, and are plain reductions.
  if (!product || product->lhs.size * product->rhs.size == 1)
    return failure();

  // The side of 8 goes to the operand that wastes less of it.
  auto getPaddedSize = [](int64_t m, int64_t n) {
    return llvm::alignTo(m, TensorCore::kM) * llvm::alignTo(n, TensorCore::kN);
  };
  if (getPaddedSize(product->rhs.size, product->lhs.size) <
      getPaddedSize(product->lhs.size, product->rhs.size))
    product->transpose();
  return tryToEmit({e, *product});
}
