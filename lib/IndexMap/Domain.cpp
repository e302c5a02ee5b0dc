//===- Domain.cpp - Reasoning about expressions on a box ------------------===//

#include "VTC/IndexMap/Domain.h"

#include "Cells.h"
#include "Memo.h"

#include "llvm/ADT/STLExtras.h"

using namespace vtc;

std::optional<SmallVector<int64_t>> Domain::getStaticShape() const {
  SmallVector<int64_t> shape;
  for (const Expr &extent : extents) {
    std::optional<int64_t> size = extent.asConstant();
    if (!size)
      return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

bool Domain::isEmpty() const { return llvm::is_contained(extents, Expr(0)); }

/// Returns `ask(simplifier)`, for one that knows `assumed`. Taking that in is
/// most of the work, and the pieces of one map are asked about many times.
template <typename Question, typename Subject>
static auto askAbout(const Subject &subject, const Domain &domain,
                     const Guard &assumed, Question ask) {
  auto compute = [&] {
    Simplifier simplifier(domain, assumed);
    return ask(simplifier);
  };
  return assumed.empty() ? compute()
                         : memoize(compute, subject, domain, assumed);
}

Interval Domain::getRange(const Expr &expr, const Guard &assumed) const {
  return askAbout(expr, *this, assumed, [&](Simplifier &simplifier) {
    // Either form can show a bound that the other hides.
    Interval given = simplifier.getRanges().get(expr);
    Interval simple = simplifier.getRanges().get(simplifier.simplify(expr));
    Interval both = {std::max(given.min, simple.min),
                     std::min(given.max, simple.max)};
    return both.min <= both.max ? both : simple;
  });
}

Expr Domain::simplify(const Expr &expr, const Guard &assumed) const {
  return askAbout(expr, *this, assumed, [&](Simplifier &simplifier) -> Expr {
    if (!expr.hasLookup())
      return simplifier.simplify(expr);
    return simplifier.simplifyKeepingChecks(expr).front();
  });
}

Coords Domain::simplify(ArrayRef<Expr> exprs, const Guard &assumed) const {
  return Simplifier(*this, assumed).simplifyKeepingChecks(exprs);
}

std::optional<Guard> Domain::simplifyGuard(const Guard &guard,
                                           const Guard &assumed) const {
  return askAbout(guard, *this, assumed, [&](Simplifier &simplifier) {
    return simplifier.simplifyGuard(guard);
  });
}

Answer Domain::areEqual(const Expr &lhs, const Expr &rhs,
                        const Guard &assumed) const {
  Simplifier simplifier(*this, assumed);
  Expr difference = simplifier.simplify(lhs - rhs);
  if (simplifier.provesEqual(difference, 0))
    return Answer::Yes;
  if (!isStatic(extents) || !isStatic(difference) || !isStatic(assumed))
    return Answer::Unknown;

  // Dimensions that play no part would only use up the points that are tried.
  SmallVector<Interval> box = simplifier.getRanges().getBox();
  for (auto [dim, range] : llvm::enumerate(box)) {
    auto usesDim = [&](const Expr &expr) { return expr.dependsOn(dim); };
    if (!usesDim(difference) && llvm::none_of(assumed, usesDim))
      range.max = range.min;
  }
  return testPoints(box, [&](ArrayRef<int64_t> index) {
    return !holdsAt(assumed, index) || difference.evaluate({index}) == 0;
  });
}
