//===- ResultTile.cpp - From a block's sums to the stores -----------------===//

#include "ResultTile.h"

#include "VTC/CodeGen/Common/Rounding.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;

/// A warp writes an accumulator as four rows of one swizzled unit, and reads
/// whole lines of banks. Unlike padding, a swizzle keeps both free of
/// conflicts.
constexpr int64_t kUnitWords = 8;

/// Along m those four are every second row, so two rows count as one.
static int64_t getRowsPerLine(ResultLayout layout) {
  return layout.isAlongM ? 2 : 1;
}

int64_t ResultTile::getSizeBytes(ResultLayout layout, int64_t m, int64_t n,
                                 int64_t slices) {
  auto [outer, inner] = layout.isAlongM ? std::pair(n, m) : std::pair(m, n);
  int64_t rows = llvm::alignTo(slices * outer, getRowsPerLine(layout));
  // The last 256 bytes cover `ifLastToArrive` and its alignment.
  return rows * llvm::alignTo(inner, kUnitWords) * 4 + 256;
}

ResultTile::ResultTile(GPUEmitter &e, ResultLayout layout, int64_t m, int64_t n,
                       int64_t slices, Value memory)
    : e(e), layout(layout), outerSize(layout.isAlongM ? n : m),
      innerSize(layout.isAlongM ? m : n), slices(slices) {
  e.barrier();
  int64_t joined = getRowsPerLine(layout);
  int64_t columns = joined * llvm::alignTo(innerSize, kUnitWords);
  tile = {memory, e.getBuilder().getF32Type(),
          llvm::divideCeilSigned(slices * outerSize, joined), columns,
          /*swizzleBytes=*/kUnitWords * 4};
  if (!memory) {
    e.releaseShared();
    tile.base = e.allocateShared(tile.getSizeBytes());
  }
}

std::pair<Expr, Expr> ResultTile::getPlace(const Expr &slice, const Expr &outer,
                                           const Expr &inner) const {
  int64_t joined = getRowsPerLine(layout);
  Expr row = slice * outerSize + outer;
  return {e.simplify(row.floorDiv(joined)),
          e.simplify(row.mod(joined)) * (tile.columns / joined) + inner};
}

void ResultTile::put(const Expr &slice, const Expr &m, const Expr &n,
                     ArrayRef<Value> terms) {
  auto store = [&](const Expr &outer, const Expr &inner, Value value) {
    auto [row, column] = getPlace(slice, outer, inner);
    tile.store(e, row, column, value);
  };
  if (layout.isAlongM) {
    for (auto [i, term] : llvm::enumerate(terms))
      store(n + i, m, term);
    return;
  }
  Value vector = terms.front();
  if (terms.size() > 1)
    vector = e.create<vector::FromElementsOp>(
        VectorType::get(terms.size(), tile.element), terms);
  store(m, n, vector);
}

void ResultTile::forEachVector(int64_t columns, Lanes lanes, int64_t maxUnroll,
                               function_ref<void(Expr, Expr)> visit) {
  int64_t perRow = columns / lanes.count;
  int64_t passes =
      llvm::divideCeilSigned(outerSize * perRow, e.getNumThreads());
  int64_t unroll = getLargestDivisor(passes, maxUnroll);
  e.forEach(passes / unroll, [&](Expr step) {
    for (int64_t i = 0; i < unroll; ++i) {
      Expr index = (step * unroll + i) * e.getNumThreads() + e.getThread();
      Expr outer = e.simplify(index.floorDiv(perRow));
      e.ifThen({lessThan(outer, outerSize)}, [&] {
        visit(outer, e.simplify(index.mod(perRow)) * lanes.count);
      });
    }
  });
}

Value ResultTile::sum(int64_t count, function_ref<Value(Expr)> getTerm) {
  // Unrolled, so that several loads are in flight.
  int64_t unroll = getLargestDivisor(count, 8);
  auto addGroup = [&](const Expr &group, Value total) {
    for (int64_t i = 0; i < unroll; ++i) {
      Value term = getTerm(group * unroll + i);
      total = total ? e.create<arith::AddFOp>(total, term) : term;
    }
    return total;
  };
  return e
      .fold(count / unroll - 1, addGroup(0, Value()),
            [&](Expr step, ValueRange totals) -> IndexEmitter::Values {
              return {addGroup(step + 1, totals.front())};
            })
      .front();
}

Value ResultTile::sumSlices(const Expr &outer, const Expr &inner, Lanes lanes) {
  return sum(slices, [&](Expr slice) {
    auto [row, column] = getPlace(slice, outer, inner);
    return tile.load(e, row, column, lanes);
  });
}

void ResultTile::finish(TileCopy::Locator locate, const SplitK &split) {
  int64_t width = std::gcd(layout.vectorWidth, innerSize);
  // In a small tile, more threads at work beat wider accesses.
  while (width > 2 && outerSize * innerSize < width * e.getNumThreads())
    width /= 2;
  Lanes lanes = e.getLanes(width);

  auto locateInResult = [&](const Expr &outer, const Expr &inner) {
    return layout.isAlongM ? locate(inner, outer) : locate(outer, inner);
  };
  auto store = [&](const Expr &outer, const Expr &inner, Value sums) {
    TileElement place = locateInResult(outer, inner + lanes.getIndex());
    e.store(place.coords, lanes, place.predicate, sums);
  };

  e.barrier();
  if (split.parts == 1) {
    // Unrolling overlaps the epilogue's own loads, such as a residual's.
    int64_t maxUnroll = getStores(e.getKernel()).size() == 1 ? 4 : 1;
    forEachVector(innerSize, lanes, maxUnroll, [&](Expr outer, Expr inner) {
      store(outer, inner, sumSlices(outer, inner, lanes));
    });
    return;
  }

  int64_t tileSize = outerSize * innerSize;
  Value partials = e.allocateScratch(split.tiles * split.parts * tileSize * 4);
  auto getOffset = [&](const Expr &part, const Expr &outer, const Expr &inner) {
    return (split.tile * split.parts + part) * tileSize + outer * innerSize +
           inner;
  };
  auto forEachStoredVector = [&](function_ref<void(Expr, Expr)> visit) {
    forEachVector(innerSize, lanes, 1, [&](Expr outer, Expr inner) {
      e.ifThen(locateInResult(outer, inner).predicate,
               [&] { visit(outer, inner); });
    });
  };
  forEachStoredVector([&](Expr outer, Expr inner) {
    e.storeAt(partials, getOffset(split.part, outer, inner),
              sumSlices(outer, inner, lanes));
  });
  e.ifLastToArrive(split.tile, split.tiles, split.parts, [&] {
    forEachStoredVector([&](Expr outer, Expr inner) {
      store(outer, inner, sum(split.parts, [&](Expr part) {
              return e.loadAt(partials, getOffset(part, outer, inner),
                              lanes.getType(tile.element));
            }));
    });
  });
}

void ResultTile::finishRun(TileCopy::Locator locate, const SplitK &split,
                           int64_t count) {
  assert(!layout.isAlongM);
  int64_t width = count * innerSize;
  Value sums = e.allocateShared(llvm::alignTo(outerSize * width, 2) * 4);
  // A warp reads one sum of each pair, so in every other line the two swap.
  auto getSlot = [&](const Expr &m, const Expr &n) {
    Expr index = m * width + n;
    return e.simplify(index.floorDiv(2) * 2 +
                      (index + index.floorDiv(kWarpSize)).mod(2));
  };
  auto storeRun = [&](function_ref<Value(Expr, Expr)> getSum) {
    forEachVector(width, {}, 4, [&](Expr m, Expr n) {
      e.storeAt(sums, getSlot(m, n), getSum(m, n));
    });
    e.barrier();
    Value result = getAnchors(e.getKernel()).front()->getResult(0);
    ArrayRef<int64_t> shape = vtensor::getShape(result);
    e.setElements(result, [&](ArrayRef<Expr> coords) {
      Expr m = linearize(coords.drop_back(), shape.drop_back());
      return e.loadAt(sums, getSlot(m.mod(outerSize), coords.back().mod(width)),
                      tile.element);
    });
    // A pair shares what its row needs, such as a position.
    Lanes lanes = e.getLanes(std::gcd<int64_t>(width, 2));
    forEachVector(width, lanes, 1, [&](Expr m, Expr n) {
      TileElement place = locate(m, n + lanes.getIndex());
      e.store(place.coords, lanes, place.predicate);
    });
  };

  e.barrier();
  if (count * split.parts == 1)
    return storeRun([&](Expr m, Expr n) { return sumSlices(m, n, {}); });

  Expr run = split.tile.floorDiv(count), runs = split.tiles.floorDiv(count);
  Value partials =
      e.allocateScratch(runs * split.parts * outerSize * width * 4);
  auto getOffset = [&](const Expr &part, const Expr &m, const Expr &n) {
    return ((run * split.parts + part) * outerSize + m) * width + n;
  };
  forEachVector(innerSize, {}, 1, [&](Expr m, Expr n) {
    e.storeAt(partials,
              getOffset(split.part, m, split.tile.mod(count) * innerSize + n),
              sumSlices(m, n, {}));
  });
  e.ifLastToArrive(run, runs, count * split.parts, [&] {
    storeRun([&](Expr m, Expr n) {
      return sum(split.parts, [&](Expr part) {
        return e.loadAt(partials, getOffset(part, m, n), tile.element);
      });
    });
  });
}
