//===- Ranges.cpp - Bounds on expressions under assumptions ---------------===//
//
// Interval arithmetic, sharpened by facts about atoms and whole sums. Where
// intervals are unbounded because of symbols, each atom is replaced by a bound
// that is a polynomial in the symbols.
//
//===----------------------------------------------------------------------===//

#include "Ranges.h"

#include "Polynomial.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/MathExtras.h"

using namespace vtc;
using Kind = Atom::Kind;

//===----------------------------------------------------------------------===//
// Intervals
//===----------------------------------------------------------------------===//

namespace {
/// Wide enough for any product of two bounds.
using Wide = __int128;
constexpr Wide kInfinity = Wide(1) << 100;
constexpr Interval kNonNegative = {0, INT64_MAX};
constexpr Interval kPositive = {1, INT64_MAX};
} // namespace

static bool isInfinite(int64_t bound) {
  return bound == INT64_MIN || bound == INT64_MAX;
}

static Wide widen(int64_t bound) {
  if (isInfinite(bound))
    return bound < 0 ? -kInfinity : kInfinity;
  return bound;
}

/// Rounds outwards: a lower bound never becomes plus infinity.
static Interval clamp(Wide min, Wide max) {
  return {int64_t(std::clamp<Wide>(min, INT64_MIN, INT64_MAX - 1)),
          int64_t(std::clamp<Wide>(max, INT64_MIN + 1, INT64_MAX))};
}

static Interval exactly(int64_t value) { return clamp(value, value); }

static Interval add(Interval lhs, Interval rhs) {
  return clamp(widen(lhs.min) + widen(rhs.min),
               widen(lhs.max) + widen(rhs.max));
}

static Wide multiplyBounds(int64_t lhs, int64_t rhs) {
  if (lhs != 0 && rhs != 0 && (isInfinite(lhs) || isInfinite(rhs)))
    return (lhs < 0) == (rhs < 0) ? kInfinity : -kInfinity;
  return Wide(lhs) * rhs;
}

static Interval multiply(Interval lhs, Interval rhs) {
  auto [min, max] = std::minmax(
      {multiplyBounds(lhs.min, rhs.min), multiplyBounds(lhs.min, rhs.max),
       multiplyBounds(lhs.max, rhs.min), multiplyBounds(lhs.max, rhs.max)});
  return clamp(min, max);
}

static Interval scale(Interval range, int64_t factor) {
  if (factor == 1)
    return range;
  Wide first = multiplyBounds(range.min, factor),
       last = multiplyBounds(range.max, factor);
  return factor < 0 ? clamp(last, first) : clamp(first, last);
}

static int64_t divideBound(int64_t bound, int64_t divisor) {
  return isInfinite(bound) ? bound : llvm::divideFloorSigned(bound, divisor);
}

static Interval divide(Interval range, Interval divisor) {
  int64_t least = std::max<int64_t>(divisor.min, 1);
  int64_t most = std::max(divisor.max, least);
  return {divideBound(range.min, range.min < 0 ? least : most),
          divideBound(range.max, range.max < 0 ? most : least)};
}

/// The numbers whose product with `factor` lies in `range`.
static Interval unscale(Interval range, int64_t factor) {
  if (factor < 0)
    return unscale(scale(range, -1), -factor);
  if (factor == 1)
    return range;
  return {isInfinite(range.min) ? range.min
                                : llvm::divideCeilSigned(range.min, factor),
          divideBound(range.max, factor)};
}

/// The numbers whose quotient by `divisor` lies in `range`.
static Interval undivide(Interval range, int64_t divisor) {
  return add(scale(range, divisor), {0, divisor - 1});
}

static Interval intersect(Interval lhs, Interval rhs) {
  return {std::max(lhs.min, rhs.min), std::min(lhs.max, rhs.max)};
}

/// Intersects two bounds on one value. They can contradict each other only if
/// there are no points, and then either will do.
static Interval sharpen(Interval range, Interval other) {
  Interval both = intersect(range, other);
  return both.min <= both.max ? both : range;
}

/// The indices of a dimension whose extent is in `extent`.
static Interval below(Interval extent) {
  return {0, std::max<int64_t>(add(extent, {-1, -1}).max, 0)};
}

//===----------------------------------------------------------------------===//
// Numeric ranges
//===----------------------------------------------------------------------===//

namespace {
/// A middle digit `(x floordiv a) mod b` is also `(x mod (a * b)) floordiv a`.
/// Facts about digits are kept on that remainder, which all of them share.
struct MiddleDigit {
  Atom remainder;
  int64_t stride;
};
} // namespace

static std::optional<MiddleDigit> asMiddleDigit(const Atom &atom) {
  if (atom.getKind() != Kind::Mod)
    return std::nullopt;
  const Atom *quotient = asAtom(atom.getOperands()[0], Kind::FloorDiv);
  if (!quotient)
    return std::nullopt;
  std::optional<int64_t> stride = quotient->getOperands()[1].asConstant();
  if (!stride)
    return std::nullopt;
  return MiddleDigit{
      Atom(Kind::Mod, 0,
           {quotient->getOperands()[0], atom.getOperands()[1] * *stride}),
      *stride};
}

Ranges::Ranges(const Domain &domain) : domain(&domain) {

  // At a point of the domain, no extent is 0.
  for (const Expr &extent : domain.getExtents()) {
    if (extent.getTerms().empty())
      infeasible |= extent.getConstantTerm() <= 0;
    else if (!llvm::is_contained(symbolicFacts, extent - 1))
      assume(extent - 1);
  }
}

Interval Ranges::getDim(unsigned position) const {
  // The last fact about a dimension is the narrowest.
  for (const auto &[known, range] : llvm::reverse(dimFacts))
    if (known == position)
      return range;
  const Expr &extent = domain->getExtents()[position];
  if (extent.getTerms().empty())
    return {0, std::max<int64_t>(extent.getConstantTerm(), 1) - 1};
  return below(get(extent));
}

SmallVector<Interval> Ranges::getBox() const {
  return llvm::map_to_vector(llvm::seq(domain->getRank()),
                             [&](unsigned dim) { return getDim(dim); });
}

Interval Ranges::getFromOperands(const Atom &atom) const {
  ArrayRef<Expr> operands = atom.getOperands();
  switch (atom.getKind()) {
  case Kind::Dim:
    return getDim(atom.getPosition());
  case Kind::Symbol:
    return kNonNegative;
  case Kind::Lookup:
    return below(get(operands[0]));
  case Kind::FloorDiv:
    return divide(get(operands[0]), get(operands[1]));
  case Kind::Mod: {
    Interval range = below(get(operands[1])), dividend = get(operands[0]);
    return dividend.min >= 0 ? intersect(range, {0, dividend.max}) : range;
  }
  case Kind::Product: {
    Interval range = {1, 1};
    for (const Expr &operand : operands)
      range = multiply(range, get(operand));
    return range;
  }
  }
  llvm_unreachable("unknown kind of atom");
}

Interval Ranges::get(const Atom &atom) const {
  Interval range = getFromOperands(atom);
  if (atomFacts.empty() || atom.getKind() == Kind::Dim)
    return range;
  std::optional<MiddleDigit> digit = asMiddleDigit(atom);
  for (const auto &[known, knownRange] : atomFacts) {
    if (known == atom)
      range = sharpen(range, knownRange);
    else if (digit && known == digit->remainder)
      range = sharpen(range, divide(knownRange, exactly(digit->stride)));
  }
  return range;
}

Interval Ranges::getFromTerms(const Expr &expr) const {
  Interval range = exactly(expr.getConstantTerm());
  for (const Term &term : expr.getTerms())
    range = add(range, scale(get(term.atom), term.coefficient));
  return range;
}

/// Writes `expr` as `factor * sum + rest`, if it holds every atom of `sum`.
static std::optional<std::pair<int64_t, Expr>> factorOut(const Expr &expr,
                                                         const Expr &sum) {
  for (const Term &term : sum.getTerms())
    if (getCoefficient(expr, term.atom) == 0)
      return std::nullopt;
  const Term &first = sum.getTerms().front();
  int64_t coefficient = getCoefficient(expr, first.atom);
  if (coefficient % first.coefficient != 0)
    return std::nullopt;
  int64_t factor = coefficient / first.coefficient;
  return std::pair(factor, expr - sum * factor);
}

Interval Ranges::get(const Expr &expr) const {
  Interval range = getFromTerms(expr);
  if (sumFacts.empty() || expr.getTerms().size() < 2)
    return range;
  for (const auto &[sum, sumRange] : sumFacts)
    if (auto parts = factorOut(expr, sum))
      range = sharpen(range, add(scale(sumRange, parts->first),
                                 getFromTerms(parts->second)));
  // The normal form of a quotient pulls a known sum apart.
  if (std::optional<Fraction> fraction = asFraction(expr))
    range =
        sharpen(range, divide(get(fraction->dividend), get(fraction->divisor)));
  return range;
}

Expr Ranges::applyEqualities(Expr expr) const {
  for (const auto &[sum, range] : sumFacts)
    if (range.min == range.max)
      if (auto parts = factorOut(expr, sum))
        expr = parts->second + Expr(range.min) * parts->first;
  return expr;
}

std::optional<int64_t> Ranges::getQuotient(const Expr &expr,
                                           const Expr &divisor) const {
  Interval range = divide(get(expr), get(divisor));
  if (range.min == range.max)
    return range.min;
  if (!divisor.hasSymbol() && !isInfinite(range.min) && !isInfinite(range.max))
    return std::nullopt;
  for (int64_t quotient : {0, -1}) {
    Expr rest = expr - divisor * quotient;
    if (isNonNegative(rest) && isNonNegative(divisor - 1 - rest))
      return quotient;
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Assumptions
//===----------------------------------------------------------------------===//

void Ranges::assume(const Expr &condition) {
  if (condition.hasOverflow())
    return;
  if (condition.hasSymbol() && !llvm::is_contained(symbolicFacts, condition))
    symbolicFacts.push_back(condition);
  narrow(condition, kNonNegative);
  // Narrowing may add facts, so this cannot hold on to one.
  for (unsigned i = 0, e = sumFacts.size(); i < e; ++i) {
    auto [sum, range] = sumFacts[i];
    narrowTerms(sum, range);
  }
}

void Ranges::narrow(const Expr &expr, Interval range) {
  range = intersect(range, get(expr));
  infeasible |= range.min > range.max;
  if (infeasible || expr.asConstant())
    return;

  range = add(range, exactly(-expr.getConstantTerm()));
  if (const Term &first = expr.getTerms().front(); expr.getTerms().size() == 1)
    return narrow(first.atom, unscale(range, first.coefficient));

  int64_t content = getContent(expr);
  Expr sum = *divideExactly(expr - expr.getConstantTerm(), content);
  if (sum.getTerms().front().coefficient < 0) {
    sum = -sum;
    content = -content;
  }
  range = unscale(range, content);
  infeasible |= range.min > range.max;
  if (infeasible)
    return;

  auto *known =
      llvm::find_if(sumFacts, [&](auto &fact) { return fact.first == sum; });
  if (known == sumFacts.end())
    sumFacts.emplace_back(sum, range);
  else
    known->second = range;
  narrowTerms(sum, range);
}

void Ranges::narrowTerms(const Expr &sum, Interval range) {
  for (const Term &term : sum.getTerms()) {
    Interval others = getFromTerms(Expr(term.atom) * term.coefficient - sum);
    narrow(term.atom, unscale(add(range, others), term.coefficient));
  }
}

void Ranges::narrow(const Atom &atom, Interval range) {
  Interval old = get(atom);
  range = intersect(range, old);
  infeasible |= range.min > range.max;
  if (infeasible || range == old)
    return;
  if (atom.getKind() == Kind::Dim) {
    dimFacts.emplace_back(atom.getPosition(), range);
    return;
  }
  auto *known =
      llvm::find_if(atomFacts, [&](auto &fact) { return fact.first == atom; });
  if (known == atomFacts.end())
    atomFacts.emplace_back(atom, range);
  else
    known->second = range;

  ArrayRef<Expr> operands = atom.getOperands();
  if (atom.getKind() == Kind::FloorDiv) {
    if (std::optional<int64_t> divisor = operands[1].asConstant())
      narrow(operands[0], undivide(range, *divisor));
  } else if (std::optional<MiddleDigit> digit = asMiddleDigit(atom)) {
    narrow(digit->remainder, undivide(range, digit->stride));
  } else if (atom.getKind() == Kind::Product && range.min > 0) {
    for (const Expr &operand : operands)
      if (get(operand).min >= 0)
        narrow(operand, kPositive);
  }
}

//===----------------------------------------------------------------------===//
// Symbolic bounds
//===----------------------------------------------------------------------===//

std::optional<Expr> Ranges::getBound(const Atom &atom, bool upper) const {
  if (isUniform(atom))
    return Expr(atom);
  Interval range = get(atom);
  if (int64_t bound = upper ? range.max : range.min; !isInfinite(bound))
    return Expr(bound);

  // Of the first three kinds, only the upper bound can be infinite.
  ArrayRef<Expr> operands = atom.getOperands();
  switch (atom.getKind()) {
  case Kind::Dim:
    return domain->getExtents()[atom.getPosition()] - 1;
  case Kind::Lookup:
    return operands[0] - 1;
  case Kind::Mod:
    return operands[1] - 1;
  case Kind::FloorDiv: {
    std::optional<Expr> dividend = getBound(operands[0], upper);
    if (!dividend)
      return std::nullopt;
    auto [quotient, rest] = splitMultiples(*dividend, operands[1]);
    Expr last = rest.floorDiv(operands[1]);
    Interval lastRange = get(last);
    return quotient + (lastRange.min == lastRange.max ? lastRange.min : last);
  }
  default:
    return std::nullopt;
  }
}

std::optional<Expr> Ranges::getBound(const Expr &expr, bool upper) const {
  ExprBuilder sum(expr.getConstantTerm());
  for (const Term &term : expr.getTerms()) {
    // A product is monotone in its one varying factor if the others are not
    // negative.
    SmallVector<Atom, 2> factors = getFactors(term.atom);
    if (llvm::count_if(factors, std::not_fn(isUniform<Atom>)) != 1)
      factors = {term.atom};
    Expr product = 1;
    for (const Atom &factor : factors) {
      std::optional<Expr> bound =
          getBound(factor, upper == (term.coefficient > 0));
      if (!bound ||
          (factors.size() > 1 && isUniform(factor) && get(factor).min < 0))
        return std::nullopt;
      product = product * *bound;
    }
    sum.add(product, term.coefficient);
  }
  return sum.take();
}

bool Ranges::hasNonNegativeBound(const Expr &expr) const {
  std::optional<Expr> bound = getBound(expr, /*upper=*/false);
  if (!bound)
    return false;
  if (get(*bound).min >= 0)
    return true;
  // `s0 * s1 - s0` shows its sign once each symbol counts from its least value.
  Expr shifted = bound->replace([&](const Atom &atom) -> std::optional<Expr> {
    if (atom.getKind() != Kind::Symbol)
      return std::nullopt;
    return Expr(atom) + get(atom).min;
  });
  Domain anywhere;
  return Ranges(anywhere).get(shifted).min >= 0;
}

bool Ranges::isNonNegative(const Expr &expr) const {
  int64_t min = get(expr).min;
  if (min >= 0)
    return true;
  if (!expr.hasSymbol() && !isInfinite(min))
    return false;
  // Taking a fact away is costly, and seldom helps unless it cancels a term.
  auto cancels = [&](const Term &term) {
    return getCoefficient(expr, term.atom) == term.coefficient;
  };
  return hasNonNegativeBound(expr) ||
         llvm::any_of(symbolicFacts, [&](const Expr &fact) {
           return llvm::any_of(fact.getTerms(), cancels) &&
                  hasNonNegativeBound(expr - fact);
         });
}
