//===- Cells.cpp - The points at which a piece applies --------------------===//

#include "Cells.h"

#include "Memo.h"
#include "Polynomial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

#include <random>

using namespace vtc;

/// Leaves out a condition that is one in `guard` with a larger constant.
static void addUnlessImplied(Guard &guard, const Expr &condition) {
  if (llvm::none_of(guard, [&](const Expr &known) {
        return known.getConstantTerm() <= condition.getConstantTerm() &&
               known.getTerms() == condition.getTerms();
      }))
    guard.push_back(condition);
}

/// Remembers `compute()`, which looks only at the guards of the `earlier`
/// pieces. The maps that a planner composes differ in little but coordinates.
template <typename Compute>
static auto memoizeByGuards(Compute compute, const Domain &domain,
                            ArrayRef<Piece> earlier, const Guard &guard) {
  Guard conditions = guard;
  SmallVector<size_t> sizes;
  for (const Piece &piece : earlier) {
    llvm::append_range(conditions, piece.guard);
    sizes.push_back(piece.guard.size());
  }
  return memoize(compute, domain, conditions, sizes);
}

Guard vtc::getAssumptions(const Domain &domain, ArrayRef<Piece> earlier,
                          const Guard &guard) {
  Guard assumed = guard;
  SmallVector<const Guard *> compound;
  // The nearest guard of a concat implies the others, so it goes first.
  for (const Piece &piece : llvm::reverse(earlier)) {
    if (piece.guard.size() == 1)
      addUnlessImplied(assumed, negate(piece.guard.front()));
    else
      compound.push_back(&piece.guard);
  }
  if (compound.empty())
    return assumed;

  auto addNegations = [&] {
    Simplifier known(domain, assumed);
    for (const Guard *other : compound) {
      Guard open = *other;
      llvm::erase_if(open, [&](const Expr &c) { return known.proves(c); });
      if (open.size() > 1)
        continue;
      assumed.push_back(open.empty() ? Expr(-1) : negate(open.front()));
      known.assume(assumed.back());
    }
    return assumed;
  };
  return memoizeByGuards(addNegations, domain, earlier, guard);
}

static std::optional<SmallVector<Guard>>
findCells(const Domain &domain, ArrayRef<Piece> earlier, const Guard &guard) {
  constexpr unsigned kMaxCells = 32;
  struct Cell {
    Guard guard;
    Simplifier known;

    void add(const Expr &condition) {
      guard.push_back(condition);
      known.assume(condition);
    }
  };
  std::vector<Cell> cells = {{guard, Simplifier(domain, guard)}};
  if (cells.front().known.isInfeasible())
    cells.clear();

  for (const Piece &piece : llvm::reverse(earlier)) {
    std::vector<Cell> outside;
    for (Cell &cell : cells) {
      std::optional<Guard> overlap = cell.known.simplifyGuard(piece.guard);
      if (!overlap) {
        outside.push_back(std::move(cell));
        continue;
      }
      // One cell for each condition that can be the first to fail.
      for (const Expr &condition : *overlap) {
        Cell failing = cell;
        failing.add(negate(condition));
        if (!failing.known.isInfeasible())
          outside.push_back(std::move(failing));
        cell.add(condition);
      }
    }
    if (outside.size() > kMaxCells)
      return std::nullopt;
    cells = std::move(outside);
  }
  return llvm::map_to_vector(cells, [](Cell &cell) { return cell.guard; });
}

std::optional<SmallVector<Guard>> vtc::getCells(const Domain &domain,
                                                ArrayRef<Piece> earlier,
                                                const Guard &guard) {
  return memoizeByGuards([&] { return findCells(domain, earlier, guard); },
                         domain, earlier, guard);
}

SmallVector<Guard> vtc::getCover(const IndexMap &map, unsigned index) {
  ArrayRef<Piece> pieces = map.getPieces();
  if (auto cells = getCells(map.getDomain(), pieces.take_front(index),
                            pieces[index].guard))
    return std::move(*cells);
  return {map.getAssumptions(index)};
}

/// Steps through `box` in row-major order, by `getStep(dim)` along each
/// dimension, until `test` fails.
static bool testGrid(ArrayRef<Interval> box,
                     function_ref<int64_t(unsigned)> getStep,
                     function_ref<bool(ArrayRef<int64_t>)> test) {
  auto index = llvm::map_to_vector(box, [](Interval r) { return r.min; });
  while (test(index)) {
    unsigned dim = box.size();
    for (; dim > 0 && box[dim - 1].max - index[dim - 1] < getStep(dim - 1);
         --dim)
      index[dim - 1] = box[dim - 1].min;
    if (dim == 0)
      return true;
    index[dim - 1] += getStep(dim - 1);
  }
  return false;
}

Answer vtc::testPoints(ArrayRef<Interval> box,
                       function_ref<bool(ArrayRef<int64_t>)> test) {
  constexpr uint64_t kMaxPoints = 4096;
  constexpr unsigned kMaxCornerDims = 8, kEdgeLength = 160, kNumScattered = 64;
  auto getLength = [&](unsigned dim) { return box[dim].max - box[dim].min; };

  uint64_t numPoints = 1;
  for (unsigned dim = 0; dim < box.size(); ++dim)
    numPoints =
        llvm::SaturatingMultiply(numPoints, uint64_t(getLength(dim)) + 1);
  if (numPoints <= kMaxPoints)
    return testGrid(
               box, [](unsigned) { return 1; }, test)
               ? Answer::Yes
               : Answer::No;

  auto toCorner = [&](unsigned dim) {
    return dim + kMaxCornerDims < box.size()
               ? INT64_MAX
               : std::max<int64_t>(getLength(dim), 1);
  };
  if (!testGrid(box, toCorner, test))
    return Answer::No;

  auto index = llvm::map_to_vector(box, [](Interval r) { return r.min; });
  for (auto [coord, range] : llvm::zip(index, box)) {
    for (; coord < range.max && coord - range.min < kEdgeLength; ++coord)
      if (!test(index))
        return Answer::No;
    coord = range.min;
  }
  std::minstd_rand random;
  for (unsigned i = 0; i < kNumScattered; ++i) {
    for (unsigned dim = 0; dim < box.size(); ++dim)
      index[dim] = box[dim].min + random() % (uint64_t(getLength(dim)) + 1);
    if (!test(index))
      return Answer::No;
  }
  return Answer::Unknown;
}

bool vtc::isStatic(const Expr &expr) {
  return !expr.hasSymbol() && !expr.hasLookup();
}

bool vtc::isStatic(ArrayRef<Expr> exprs) {
  return llvm::all_of(exprs, [](const Expr &expr) { return isStatic(expr); });
}

bool vtc::holdsAt(const Guard &guard, ArrayRef<int64_t> index) {
  return llvm::all_of(guard, [&](const Expr &condition) {
    return condition.evaluate({index}).value_or(-1) >= 0;
  });
}
