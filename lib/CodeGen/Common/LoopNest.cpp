//===- LoopNest.cpp - Loops that suit a kernel's accesses -----------------===//

#include "VTC/CodeGen/Common/LoopNest.h"

#include "VTC/IndexMap/Access.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using Values = IndexEmitter::Values;

LoopNest LoopNest::get(const Domain &shape, ArrayRef<Expr> exprs,
                       ArrayRef<unsigned> reductionDims) {
  LoopSplit split = LoopSplit::get(shape, exprs);
  Coords extents(split.loops.getExtents());
  unsigned rank = extents.size();
  Coords coords = split.oldLoops;
  Coords current = Domain(extents).simplify(substitute(exprs, coords));
  auto isReduction = [&](unsigned dim) {
    return llvm::is_contained(reductionDims, split.origins[dim]);
  };

  // A merged loop takes the place of its inner part, and the outer part is left
  // with an extent of 1.
  auto tryMerge = [&](unsigned outer, unsigned inner) {
    if (outer == inner || extents[outer] == 1 || extents[inner] == 1 ||
        isReduction(outer) != isReduction(inner))
      return false;
    Coords dims = getIdentityCoords(rank);
    dims[outer] = 0;
    dims[inner] = Expr::dim(outer) * extents[inner] + Expr::dim(inner);
    if (substitute(current, dims) != current)
      return false;
    dims[inner] = Expr::dim(inner);
    current = substitute(current, dims);
    dims[outer] = Expr::dim(inner).floorDiv(extents[inner]);
    dims[inner] = Expr::dim(inner).mod(extents[inner]);
    coords = substitute(coords, dims);
    extents[inner] = extents[inner] * std::exchange(extents[outer], 1);
    return true;
  };
  for (unsigned inner : llvm::reverse(llvm::seq(rank)))
    while (llvm::any_of(llvm::reverse(llvm::seq(rank)),
                        [&](unsigned outer) { return tryMerge(outer, inner); }))
      continue;

  LoopNest nest;
  Coords renamed(rank);
  auto add = [&](const Expr &extent, SmallVector<unsigned> &kind) {
    kind.push_back(nest.extents.size());
    nest.extents.push_back(extent);
    return Expr::dim(kind.back());
  };
  for (unsigned dim : llvm::seq(rank))
    if (extents[dim] != 1)
      renamed[dim] = add(extents[dim], isReduction(dim) ? nest.reductionDims
                                                        : nest.parallelDims);
  if (nest.parallelDims.empty())
    add(1, nest.parallelDims);
  nest.coords = nest.getDomain().simplify(substitute(coords, renamed));
  return nest;
}

Coords LoopNest::getExtents(ArrayRef<unsigned> dims) const {
  return llvm::map_to_vector<4>(dims,
                                [&](unsigned dim) { return extents[dim]; });
}

std::optional<int64_t> codegen::getStride(const Domain &loops,
                                          const BufferAccess &access,
                                          unsigned dim) {
  if (!access.offset.dependsOn(dim))
    return 0;
  Run run = getRun(pinSymbols(loops), pinSymbols(access.offset), dim);
  if (run.length == 1)
    return std::nullopt;
  // An element that is repeated a few times still moves through memory.
  return run.stride == 0 ? 1 : std::abs(run.stride);
}

Coords codegen::bindPoint(IndexEmitter &e, const Expr &index,
                          ArrayRef<Expr> extents) {
  Coords point = e.simplify(delinearize(index, extents));
  for (auto [coord, extent] : llvm::zip_equal(point, extents)) {
    if (coord.asConstant() || coord.asDim())
      continue;
    bool isBelowSymbol =
        extent.hasSymbol() && e.isCertain({lessThan(coord, extent)});
    coord = e.bind(e.emit(coord),
                   isBelowSymbol ? extent : Expr(e.getRange(coord).max + 1));
  }
  return point;
}

void codegen::forEachInShare(IndexEmitter &e, const Expr &part, int64_t parts,
                             const Expr &total,
                             llvm::function_ref<void(Expr)> body) {
  if (total == parts)
    return body(part);
  if (parts == 1)
    return e.forEach(total, body);
  Type type = e.getBuilder().getI64Type();
  Value begin = e.emit((part * total).floorDiv(parts), type);
  Value end = e.emit(((part + 1) * total).floorDiv(parts), type);
  auto loop = e.create<scf::ForOp>(begin, end, e.getConstant(type, 1));
  OpBuilder::InsertionGuard restore(e.getBuilder());
  e.getBuilder().setInsertionPointToStart(loop.getBody());
  body(e.bind(loop.getInductionVar(), total));
}

/// Covers what is left of `extent` after tiles of `size`.
static void forEachLeftover(IndexEmitter &e, const Expr &extent, int64_t size,
                            llvm::function_ref<void(Expr, int64_t)> body) {
  Expr rest = e.simplify(extent.mod(size));
  if (std::optional<int64_t> known = rest.asConstant()) {
    if (*known != 0)
      body(extent - *known, *known);
    return;
  }
  // Fours and then ones keep both the code and the loops short.
  int64_t smaller = size % 8 == 0 ? 4 : 1;
  Expr start = extent.floorDiv(size) * size;
  e.forEach(rest.floorDiv(smaller),
            [&](Expr step) { body(start + step * smaller, smaller); });
  forEachLeftover(e, extent, smaller, body);
}

void codegen::withTile(IndexEmitter &e, const Expr &index, const Expr &extent,
                       int64_t size,
                       llvm::function_ref<void(Expr, int64_t)> body) {
  if (e.simplify(extent.mod(size)) == 0)
    return body(index * size, size);
  e.ifThen(
      {lessThan(index, extent.floorDiv(size))},
      [&] { body(index * size, size); },
      [&] { forEachLeftover(e, extent, size, body); });
}

void codegen::forEachStrip(IndexEmitter &e, const Expr &extent, int64_t width,
                           llvm::function_ref<void(Expr, Lanes)> body) {
  auto emitStrip = [&](const Expr &start, int64_t count) {
    Lanes lanes = e.getLanes(count);
    body(start + lanes.getIndex(), lanes);
  };
  e.forEach(extent.floorDiv(width),
            [&](Expr strip) { emitStrip(strip * width, width); });
  forEachLeftover(e, extent, width, emitStrip);
}

Values
codegen::foldNest(IndexEmitter &e, ArrayRef<Expr> extents, ValueRange inits,
                  llvm::function_ref<Values(ArrayRef<Expr>, ValueRange)> body,
                  int64_t unrollLimit) {
  if (extents.empty())
    return body({}, inits);
  auto step = [&](Expr index, ValueRange carried) {
    return foldNest(
        e, extents.drop_front(), carried,
        [&](ArrayRef<Expr> inner, ValueRange values) {
          Coords point = {index};
          llvm::append_range(point, inner);
          return body(point, values);
        },
        unrollLimit);
  };
  std::optional<int64_t> count = extents.front().asConstant();
  if (!count ||
      getProduct(extents).asConstant().value_or(INT64_MAX) > unrollLimit)
    return e.fold(extents.front(), inits, step);
  Values carried(inits);
  for (int64_t index = 0; index < *count; ++index)
    carried = step(index, carried);
  return carried;
}
