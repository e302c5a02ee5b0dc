//===- Invert.cpp - Recovering an index from its coordinates --------------===//
//
// Each coordinate is an equation between an expression of the index and a
// value. Two steps are repeated until every dimension is known: a sum whose
// terms are the digits of a mixed radix gives the value of each term, and a
// quotient together with its remainder gives the value of their dividend.
//
// That yields the only index that can reach an element. Whether it does is
// decided by sending it forwards again, which becomes the guard of the inverse.
//
//===----------------------------------------------------------------------===//

#include "Cells.h"
#include "Memo.h"
#include "Polynomial.h"
#include "VTC/IndexMap/Access.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <map>
#include <numeric>

using namespace vtc;
using Kind = Atom::Kind;

namespace {
class Solver {
public:
  Solver(const Domain &domain, const Guard &cell)
      : domain(domain), cell(cell), known(domain, cell) {}

  std::optional<Coords> solve(ArrayRef<Expr> coords);

private:
  struct Equation {
    /// Over the index.
    Expr expr;
    /// Over the coordinates.
    Expr value;
  };

  /// An unknown term, `stride * count` for a count from 0 to `span`. The atom
  /// is `start + direction * count`.
  struct Unknown {
    Atom atom;
    Expr stride;
    Expr span;
    Expr start;
    int64_t direction;
  };

  std::optional<Expr> getValue(const Atom &atom);
  std::optional<Expr> getValue(const Expr &expr);
  std::optional<Unknown> getUnknown(const Atom &atom, const Expr &weight);
  bool splitDigits(const Equation &equation);
  std::optional<Expr> findDividend(const Atom &division);

  const Domain &domain;
  const Guard &cell;
  Simplifier known;
  std::map<Atom, Expr> values;
  /// Divisions with a known value whose dividend is still unknown.
  SmallVector<Atom> divisions;
};
} // namespace

std::optional<Expr> Solver::getValue(const Atom &atom) {
  if (isUniform(atom))
    return Expr(atom);
  if (auto found = values.find(atom); found != values.end())
    return found->second;
  if (atom.getKind() == Kind::Dim)
    return std::nullopt;

  Coords operands;
  for (const Expr &operand : atom.getOperands()) {
    std::optional<Expr> value = getValue(operand);
    if (!value)
      return std::nullopt;
    operands.push_back(*value);
  }
  switch (atom.getKind()) {
  case Kind::FloorDiv:
    return operands[0].floorDiv(operands[1]);
  case Kind::Mod:
    return operands[0].mod(operands[1]);
  case Kind::Product:
    return std::accumulate(operands.begin(), operands.end(), Expr(1),
                           std::multiplies());
  default:
    return Expr(Atom(atom.getKind(), atom.getPosition(), operands));
  }
}

std::optional<Expr> Solver::getValue(const Expr &expr) {
  ExprBuilder sum(expr.getConstantTerm());
  for (const Term &term : expr.getTerms()) {
    std::optional<Expr> value = getValue(term.atom);
    if (!value)
      return std::nullopt;
    sum.add(*value, term.coefficient);
  }
  return sum.take();
}

std::optional<Solver::Unknown> Solver::getUnknown(const Atom &atom,
                                                  const Expr &weight) {
  std::optional<Expr> min = known.getRanges().getBound(atom, /*upper=*/false);
  std::optional<Expr> max = known.getRanges().getBound(atom, /*upper=*/true);
  if (!min || !max)
    return std::nullopt;
  if (known.proves(weight - 1))
    return Unknown{atom, weight, *max - *min, *min, 1};
  if (known.proves(negate(weight)))
    return Unknown{atom, -weight, *max - *min, *max, -1};
  return std::nullopt;
}

bool Solver::splitDigits(const Equation &equation) {
  Expr rest = equation.value - equation.expr.getConstantTerm();
  std::map<Atom, Expr> weights;
  for (const Term &term : equation.expr.getTerms()) {
    if (std::optional<Expr> value = getValue(term.atom)) {
      rest = rest - *value * term.coefficient;
      continue;
    }
    SmallVector<Atom, 2> varying = getFactors(term.atom);
    llvm::erase_if(varying, isUniform<Atom>);
    Atom atom = varying.size() == 1 ? varying.front() : term.atom;
    weights[atom] =
        weights[atom] +
        *divideExactly(Expr(term.atom), Expr(atom)) * term.coefficient;
  }

  std::vector<Unknown> unknowns;
  Expr span = 0;
  for (const auto &[atom, weight] : weights) {
    std::optional<Unknown> unknown = getUnknown(atom, weight);
    if (!unknown)
      return false;
    rest = rest - weight * unknown->start;
    span = span + unknown->stride * unknown->span;
    unknowns.push_back(*unknown);
  }

  // Where there is a solution, the strides' common factor divides `rest`, so
  // rounding up changes no quotient. It turns `(y - 1) / 2` into `y / 2`.
  int64_t common = 0;
  for (const Unknown &unknown : unknowns)
    common = std::gcd(common, getKnownDivisor(unknown.stride));
  if (common > 1)
    rest = rest + llvm::mod(-rest.getConstantTerm(), common);

  SmallVector<std::pair<Atom, Expr>> solved;
  while (!unknowns.empty()) {
    // The top digit is the one whose stride all the others cannot make up.
    auto top = llvm::find_if(unknowns, [&](const Unknown &unknown) {
      return known.proves(unknown.stride - 1 -
                          (span - unknown.stride * unknown.span));
    });
    if (top == unknowns.end())
      return false;
    solved.emplace_back(top->atom, top->start + rest.floorDiv(top->stride) *
                                                    top->direction);
    rest = rest.mod(top->stride);
    span = span - top->stride * top->span;
    unknowns.erase(top);
  }
  for (const auto &[atom, value] : solved) {
    values.emplace(atom, value);
    if (isDivision(atom))
      divisions.push_back(atom);
  }
  return true;
}

std::optional<Expr> Solver::findDividend(const Atom &division) {
  const Expr &dividend = division.getOperands()[0];
  const Expr &divisor = division.getOperands()[1];
  const Expr &value = values.at(division);
  if (division.getKind() == Kind::FloorDiv) {
    if (auto remainder = getValue(known.remainder(dividend, divisor)))
      return value * divisor + *remainder;
    return std::nullopt;
  }
  if (auto quotient = getValue(known.divide(dividend, divisor)))
    return *quotient * divisor + value;

  // A rotation: the dividend has no two values with one remainder.
  Interval range = known.getRanges().get(dividend);
  if (range.min > INT64_MIN && range.max < INT64_MAX &&
      known.proves(divisor - 1 - (Expr(range.max) - range.min)))
    return (value - range.min).mod(divisor) + range.min;
  return std::nullopt;
}

std::optional<Coords> Solver::solve(ArrayRef<Expr> coords) {
  SmallVector<Equation> equations;
  for (auto [position, coord] : llvm::enumerate(coords))
    equations.push_back({known.simplify(coord), Expr::dim(position)});

  // A digit that the cell fixes needs no coordinate.
  auto addIfFixed = [&](const Expr &expr) {
    if (Interval range = known.getRanges().get(expr); range.min == range.max)
      equations.push_back({expr, range.min});
  };
  for (const Expr &condition : cell) {
    addIfFixed(condition);
    condition.walk([&](const Atom &atom) { addIfFixed(Expr(atom)); });
  }

  for (bool progress = true; progress;) {
    progress = false;
    llvm::erase_if(equations, [&](const Equation &equation) {
      bool used = splitDigits(equation);
      progress |= used;
      return used;
    });
    llvm::erase_if(divisions, [&](const Atom &division) {
      std::optional<Expr> value = findDividend(division);
      if (value)
        equations.push_back({division.getOperands()[0], *value});
      progress |= value.has_value();
      return value.has_value();
    });
  }

  Coords index;
  for (const Expr &dim : getIdentityCoords(domain.getRank())) {
    std::optional<Expr> value = getValue(known.simplify(dim));
    if (!value || value->hasOverflow())
      return std::nullopt;
    index.push_back(*value);
  }
  return index;
}

std::optional<Coords> vtc::solveForIndex(const Domain &domain,
                                         const Guard &cell,
                                         ArrayRef<Expr> coords) {
  return Solver(domain, cell).solve(coords);
}

/// The piece of the inverse for the elements that `coords` reaches in `cell`.
static std::optional<Piece> invertCell(const Domain &domain, const Guard &cell,
                                       ArrayRef<Expr> coords,
                                       const Domain &sourceDomain) {
  std::optional<Coords> solution = solveForIndex(domain, cell, coords);
  if (!solution)
    return std::nullopt;
  Coords index = sourceDomain.simplify(*solution);

  // The bounds go first: with them, most of the round trip is seen to hold.
  Guard guard;
  for (auto [coord, extent] : llvm::zip_equal(index, domain.getExtents()))
    guard.append({coord, extent - 1 - coord});
  guard.append(substitute(cell, index));
  for (auto [position, coord] : llvm::enumerate(coords)) {
    Expr miss = Expr::dim(position) - coord.substitute(index);
    guard.append({miss, -miss});
  }
  return Piece::getSource(0, index, guard);
}

static std::optional<IndexMap>
findInverse(const IndexMap &map, const Domain &sourceDomain, unsigned source) {
  const Domain &domain = map.getDomain();
  ArrayRef<Piece> pieces = map.getPieces();
  std::vector<Piece> own, inverse;
  for (auto [position, piece] : llvm::enumerate(pieces)) {
    if (!piece.isSource() || piece.source != source) {
      own.push_back(Piece::getSkip(piece.guard));
      continue;
    }
    own.push_back(piece);
    std::optional<SmallVector<Guard>> cells =
        getCells(domain, pieces.take_front(position), piece.guard);
    if (!cells)
      return std::nullopt;
    for (const Guard &cell : *cells) {
      auto hasLookup = std::mem_fn(&Expr::hasLookup);
      if (llvm::any_of(cell, hasLookup) ||
          llvm::any_of(piece.coords, hasLookup))
        return std::nullopt;
      std::optional<Piece> back =
          invertCell(domain, cell, piece.coords, sourceDomain);
      if (!back)
        return std::nullopt;
      inverse.push_back(std::move(*back));
    }
  }
  if (inverse.size() > 1 && IndexMap(domain, own).isInjective() != Answer::Yes)
    return std::nullopt;

  inverse.push_back(Piece::getSkip());
  IndexMap result = IndexMap(sourceDomain, inverse).simplify();
  bool overflows = false;
  result.forEachExpr([&](const Expr &e) { overflows |= e.hasOverflow(); });
  if (overflows)
    return std::nullopt;
  return result;
}

std::optional<IndexMap> IndexMap::invert(const Domain &sourceDomain,
                                         unsigned source) const {
  return memoize([&] { return findInverse(*this, sourceDomain, source); },
                 *this, sourceDomain, source);
}
