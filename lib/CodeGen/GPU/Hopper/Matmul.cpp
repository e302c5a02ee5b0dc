//===- Matmul.cpp - Products and implicit GEMM with wgmma -----------------===//
//
// Each multiprocessor runs one block, which takes every so many tiles of the
// result. A producer keeps a ring of operand tiles full, across the ends of
// result tiles too, and one or two warpgroups multiply 64 rows each. This is
// the shape of CUTLASS's cooperative warp-specialised kernels.
//
//===----------------------------------------------------------------------===//

#include "../Product.h"
#include "Epilogue.h"
#include "RowGather.h"
#include "TileLoop.h"
#include "VTC/CodeGen/Common/Rounding.h"
#include "VTC/CodeGen/Common/Tiling.h"
#include "VTC/Hardware/WarpgroupTiles.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using hardware::Transport;
using hardware::WarpgroupTiling;
using Values = IndexEmitter::Values;

static int64_t getStepDepth(const Product &product) {
  return WarpgroupTiling::kStepBytes /
         vtensor::getElementBytes(product.element);
}

/// The columns of a tile run along the direction in which it is contiguous.
template <typename T>
static std::pair<T, T> toRowAndColumn(const Product::Operand &operand, T index,
                                      T k) {
  return operand.major == Major::K ? std::pair(index, k) : std::pair(k, index);
}

static MatrixView getView(const Product &product,
                          const Product::Operand &operand) {
  auto [rows, columns] =
      toRowAndColumn(operand, operand.indexEnd, operand.kEnd);
  auto [index, k] = toRowAndColumn(operand, Expr::dim(1), Expr::dim(2));
  return {Domain(Coords{product.batchEnd, rows, columns}),
          substitute(operand.coords, {Expr::dim(0), index, k})};
}

/// Tiles of either major have panels as wide as a step is deep.
static TileLoader getLoader(const Product &product,
                            const Product::Operand &operand) {
  return {operand.tensor, getView(product, operand), getStepDepth(product)};
}

//===----------------------------------------------------------------------===//
// Tiling
//===----------------------------------------------------------------------===//

static hardware::WarpgroupProduct::Operand
describe(const Product &product, const Product::Operand &operand) {
  int64_t vectorBytes =
      operand.vectorWidth * vtensor::getElementBytes(product.element);
  return {operand.size, operand.major == Major::K,
          getLoader(product, operand).usesCopyEngine() ? Transport::CopyEngine
          : vectorBytes < 8                            ? Transport::Elements
          : operand.hasPrologue                        ? Transport::Registers
                                                       : Transport::Copies};
}

static std::optional<WarpgroupTiling> chooseTiling(GPUEmitter &e,
                                                   const Product &product) {
  const Product::Operand &lhs = product.lhs, &rhs = product.rhs;
  bool isSymbolic =
      getProduct({product.batchEnd, lhs.indexEnd, rhs.indexEnd, lhs.kEnd})
          .hasSymbol();
  SmallVector<WarpgroupTiling> tilings = hardware::rankWarpgroupTilings(
      {describe(product, lhs), describe(product, rhs), product.batches,
       lhs.depth, vtensor::getElementBytes(product.element),
       product.resultLayout.isAlongM, isSymbolic, e.getGPU().multiprocessors,
       e.getGPU().sharedMemoryBytes});
  if (tilings.empty())
    return std::nullopt;

  DictionaryAttr request = getRequestedTiling(e.getKernel());
  if (!request || e.isSingleStep())
    return tilings.front();
  auto getAttr = [&](const WarpgroupTiling &tiling) -> Attribute {
    return getTilingAttr(request.getContext(),
                         {{"transposed", tiling.isTransposed},
                          {"warpgroups", tiling.groups},
                          {"columns", tiling.columns}});
  };
  auto *requested = llvm::find_if(tilings, [&](const WarpgroupTiling &tiling) {
    return getAttr(tiling) == request;
  });
  if (requested != tilings.end())
    std::rotate(tilings.begin(), requested, requested + 1);
  constexpr size_t kNumOffers = 8;
  answerTilingRequest(
      e.getKernel(),
      llvm::map_to_vector(ArrayRef(tilings).take_front(kNumOffers), getAttr));
  return tilings.front();
}

//===----------------------------------------------------------------------===//
// Emission
//===----------------------------------------------------------------------===//

namespace {
class WarpgroupMatmul {
public:
  WarpgroupMatmul(GPUEmitter &e, const Product &product,
                  const WarpgroupTiling &tiling);

  void emit();

private:
  /// Where a tile of the result starts.
  struct Origin {
    Expr batch, m, n;
  };

  Coords getGrid() const;
  Origin getOrigin(ArrayRef<Expr> point) const;
  PanelTile allocate(const Product::Operand &operand, int64_t size);
  Coords locate(const Product::Operand &operand, const Origin &origin,
                const Expr &step) const;
  Value produce(const Ring &ring, const Origin &origin, Value cursor);
  Value produceGathering(const Ring &ring, const Origin &origin, Value cursor);
  /// Returns the sums, and moves `cursor`.
  Values consume(const Ring &ring, const Expr &group, Value &cursor);
  Values startProducts(const Expr &stage, const Expr &group, ValueRange sums);
  Fragment loadFragment(const PanelTile &tile, const Expr &group, int64_t k);
  Expr placeRow(const Expr &row) const;

  GPUEmitter &e;
  const Product &product;
  const Product::Operand &lhs, &rhs;
  WarpgroupTiling tiling;
  WarpgroupCore core;
  TileLoader loadA, loadB;
  /// Stands in for the loader that needs threads, if the other does not.
  std::optional<RowGather> gather;
  /// tf32 that the copy engine has not rounded, or that needs transposing.
  bool hasFragments;
  int64_t depth, band;
  Expr steps;
  PanelTile a, b;
};
} // namespace

WarpgroupMatmul::WarpgroupMatmul(GPUEmitter &e, const Product &product,
                                 const WarpgroupTiling &tiling)
    : e(e), product(product), lhs(product.lhs), rhs(product.rhs),
      tiling(tiling), core(e, product.element), loadA(getLoader(product, lhs)),
      loadB(getLoader(product, rhs)),
      hasFragments(product.element.isF32() &&
                   (lhs.major == Major::MN || !loadA.usesCopyEngine())),
      depth(getStepDepth(product)),
      band(getLargestDivisor(
          ceilDiv(lhs.indexEnd, tiling.getRows()).asConstant().value_or(1),
          16)),
      steps(ceilDiv(lhs.kEnd, depth)) {
  const Product::Operand &copied = loadA.usesCopyEngine() ? rhs : lhs;
  if (loadA.usesCopyEngine() != loadB.usesCopyEngine() &&
      copied.major == Major::K)
    gather = RowGather::get(copied.tensor, getView(product, copied));
  if (!product.element.isF32())
    return;
  loadB.roundToTF32();
  if (!hasFragments)
    loadA.roundToTF32();
}

/// The tiles of one wave cover a band of rows, so that what they read of both
/// operands stays in the L2 cache.
Coords WarpgroupMatmul::getGrid() const {
  Expr tilesM = ceilDiv(lhs.indexEnd, tiling.getRows());
  return {product.batchEnd, tilesM.floorDiv(band),
          ceilDiv(rhs.indexEnd, tiling.columns), band};
}

WarpgroupMatmul::Origin WarpgroupMatmul::getOrigin(ArrayRef<Expr> point) const {
  return {point[0], (point[1] * band + point[3]) * tiling.getRows(),
          point[2] * tiling.columns};
}

PanelTile WarpgroupMatmul::allocate(const Product::Operand &operand,
                                    int64_t size) {
  auto [rows, columns] = toRowAndColumn(operand, size, depth);
  return PanelTile::allocate(e, product.element, rows, columns, tiling.stages);
}

Coords WarpgroupMatmul::locate(const Product::Operand &operand,
                               const Origin &origin, const Expr &step) const {
  auto [row, column] = toRowAndColumn(
      operand, &operand == &lhs ? origin.m : origin.n, step * depth);
  return {origin.batch, row, column};
}

Value WarpgroupMatmul::produce(const Ring &ring, const Origin &origin,
                               Value cursor) {
  if (gather)
    return produceGathering(ring, origin, cursor);
  auto fill = [&](Expr step, ValueRange cursors) -> Values {
    ring.fill(cursors.front(), {{loadA, a, locate(lhs, origin, step)},
                                {loadB, b, locate(rhs, origin, step)}});
    return {ring.advance(cursors.front())};
  };
  return e.foldReusingLookups<vtensor::ViewOp>(steps, cursor, fill).front();
}

/// Each row has an address of its own, which the steps of a turn
/// share. If a turn goes twice round the ring, it knows its stages too.
Value WarpgroupMatmul::produceGathering(const Ring &ring, const Origin &origin,
                                        Value cursor) {
  constexpr int64_t kMaxStepsPerTurn = 8;
  bool knowsStages = steps.mod(2 * tiling.stages) == 0;
  int64_t turnSteps =
      knowsStages ? 2 * tiling.stages
                  : getLargestDivisor(e.estimate(steps), kMaxStepsPerTurn);
  bool gathersA = loadB.usesCopyEngine();
  const PanelTile &tile = gathersA ? a : b;
  Values found = gather->lookUp(e, origin.batch, gathersA ? origin.m : origin.n,
                                tile.rows);

  auto takeTurn = [&](Expr turn, ValueRange cursors) -> Values {
    Values sources = gather->getSources(e, found, tile.rows, turn * turnSteps);
    Value current = knowsStages ? ring.getStart() : cursors.front();
    for (int64_t i = 0; i < turnSteps; ++i) {
      Expr step = turn * turnSteps + i;
      ring.fill(current,
                gathersA ? TileLoad{loadB, b, locate(rhs, origin, step)}
                         : TileLoad{loadA, a, locate(lhs, origin, step)},
                [&](const Expr &stage) {
                  RowGather::start(e, tile,
                                   knowsStages ? i % tiling.stages : stage,
                                   sources, i);
                });
      current = ring.advance(current);
    }
    return {current};
  };
  return e.fold(steps.floorDiv(turnSteps), cursor, takeTurn).front();
}

/// A transposed tf32 fragment reads four rows of its tile, whose swizzle moves
/// a run of four elements among sixteen. So that the eight runs do not meet in
/// the banks, the second four rows of a fragment lie sixteen further on.
Expr WarpgroupMatmul::placeRow(const Expr &row) const {
  if (!hasFragments || lhs.major == Major::K)
    return row;
  return row.floorDiv(32) * 32 + row.floorDiv(4).mod(2) * 16 +
         row.floorDiv(8).mod(4) * 4 + row.mod(4);
}

Fragment WarpgroupMatmul::loadFragment(const PanelTile &tile, const Expr &group,
                                       int64_t k) {
  TensorCore warp(e, product.element);
  Expr first = group * WarpgroupCore::kM, own = e.getWarp() * TensorCore::kM;
  if (lhs.major == Major::K)
    return warp.loadA(tile.getPanel(e, 0), Major::K, first + own, k);
  int64_t width = tile.getPanelColumns();
  return warp.gatherA([&](Expr i, Expr j) {
    Expr m = e.simplify(first + placeRow(own + i));
    return tile.getPanel(e, m.floorDiv(width) * width)
        .load(e, j + k, e.simplify(m.mod(width)));
  });
}

Values WarpgroupMatmul::startProducts(const Expr &stage, const Expr &group,
                                      ValueRange inits) {
  PanelTile stageA = a.getStage(e, stage), stageB = b.getStage(e, stage);
  int64_t end = std::min(depth, lhs.kEnd.asConstant().value_or(depth));
  SmallVector<Fragment> fragments;
  for (int64_t k = 0; hasFragments && k < end; k += core.getK())
    fragments.push_back(loadFragment(stageA, group, k));

  Values sums = core.begin(inits, fragments);
  for (int64_t k = 0; k < end; k += core.getK()) {
    auto right = MatrixDescriptor::get(e, stageB, rhs.major, 0, k);
    sums = hasFragments
               ? core.multiplyAdd(fragments[k / core.getK()], right, sums)
               : core.multiplyAdd(
                     MatrixDescriptor::get(e, stageA, lhs.major,
                                           group * WarpgroupCore::kM, k),
                     right, sums);
  }
  core.commit();
  return sums;
}

Values WarpgroupMatmul::consume(const Ring &ring, const Expr &group,
                                Value &cursor) {
  // A step's products run on while the next step's are issued, unless they hold
  // the registers that it needs for its fragments.
  bool overlaps = !hasFragments && steps != 1;
  Values state(tiling.columns / TensorCore::kN,
               TensorCore(e, product.element).getZeroAccumulator());
  state.append({/*previous=*/cursor, cursor});
  state = e.fold(steps, state, [&](Expr step, ValueRange values) {
    Value previous = values[values.size() - 2], current = values.back();
    Values next =
        startProducts(ring.acquire(current), group, values.drop_back(2));
    if (overlaps) {
      core.wait(1);
      e.ifThen({step - 1}, [&] { ring.release(previous); });
    } else {
      next = core.wait(0, next);
      ring.release(current);
    }
    next.append({current, ring.advance(current)});
    return next;
  });

  cursor = state.pop_back_val();
  Value last = state.pop_back_val();
  if (!overlaps)
    return state;
  state = core.wait(0, state);
  e.ifThen({steps - 1}, [&] { ring.release(last); });
  return state;
}

void WarpgroupMatmul::emit() {
  Roles roles{tiling.groups, !loadA.usesCopyEngine() || !loadB.usesCopyEngine(),
              tiling.producerRegisters};
  SmallVector<const TileLoader *, 2> loaders = {&loadA, &loadB};
  if (gather) {
    int64_t rows = tiling.getRows(), partners = tiling.columns;
    if (loadA.usesCopyEngine())
      std::swap(rows, partners);
    roles.copyingThreads = kWarpSize * RowGather::countWarps(rows, partners);
    loaders = {loadA.usesCopyEngine() ? &loadA : &loadB};
  }
  TileLoop tiles(e, getGrid(), roles);
  a = allocate(lhs, tiling.getRows());
  b = allocate(rhs, tiling.columns);
  Epilogue epilogue(
      e, product.resultLayout, tiling.groups, tiling.columns,
      MatrixView{Domain(Coords{product.batchEnd, lhs.indexEnd, rhs.indexEnd}),
                 product.resultCoords});
  Ring ring(e, roles, tiling.stages, loaders,
            gather ? Ring::Copies::Asynchronous : Ring::Copies::None);

  auto getName = [](bool usesCopyEngine) {
    return usesCopyEngine ? "tma" : "threads";
  };
  e.describe(llvm::formatv(
      "tile {0}x{1}x{2}, stages {3}, a {4}, b {5}, c {6}", tiling.getRows(),
      tiling.columns, depth, tiling.stages, getName(loadA.usesCopyEngine()),
      getName(loadB.usesCopyEngine()), getName(epilogue.usesCopyEngine())));

  auto emitProducer = [&] {
    tiles.forEach(ring, [&](ArrayRef<Expr> point, Expr, Value cursor) {
      return produce(ring, getOrigin(point), cursor);
    });
  };
  auto emitConsumer = [&](Expr group) {
    tiles.forEach(ring, [&](ArrayRef<Expr> point, Expr round, Value cursor) {
      auto [batch, firstM, n] = getOrigin(point);
      Expr m = firstM + group * WarpgroupCore::kM;
      Values sums = consume(ring, group, cursor);
      epilogue.store(group, {sums,
                             round,
                             [&](Expr row) { return placeRow(row); },
                             [&](Expr row, Expr column) {
                               return product.locateResult(batch, m + row,
                                                           n + column);
                             },
                             {batch, m, n}});
      return cursor;
    });
    epilogue.finish();
  };
  roles.emit(e, emitProducer, emitConsumer);
}

LogicalResult codegen::emitWarpgroupMatmul(GPUEmitter &e) {
  if (e.getGPU().computeCapability != 90)
    return failure();
  std::optional<Product> product = Product::get(e);
  if (!product ||
      !canUseTensorCores(e.getGPU(), product->element, product->lhs.depth))
    return failure();
  std::optional<WarpgroupTiling> tiling = chooseTiling(e, *product);
  if (!tiling)
    return failure();
  if (tiling->isTransposed)
    product->transpose();
  WarpgroupMatmul(e, *product, *tiling).emit();
  return success();
}
