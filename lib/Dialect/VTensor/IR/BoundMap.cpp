//===- BoundMap.cpp - An index map with the values it names ---------------===//

#include "VTC/Dialect/VTensor/IR/BoundMap.h"

#include "VTC/Dialect/VTensor/IR/Composition.h"
#include "VTC/Dialect/VTensor/IR/VTensor.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::vtensor;

/// The position of `value` in `values`, to which it is added if it is missing.
static unsigned findOrAppend(SmallVectorImpl<Value> &values, Value value) {
  unsigned position = llvm::find(values, value) - values.begin();
  if (position == values.size())
    values.push_back(value);
  return position;
}

/// Renumbers the map of `from` for the lists of `to`, which gain the values
/// that the map uses, in their present order.
static IndexMap rebind(const BoundMap &from, BoundMap &to) {
  SmallVector<unsigned> sources(from.sources.size()),
      lookups(from.lookups.size());
  constexpr unsigned kUsed = 1;
  for (const Piece &piece : from.map.getPieces())
    if (piece.isSource())
      sources[piece.source] = kUsed;
  from.map.forEachExpr([&](const Expr &expr) {
    if (!expr.hasLookup())
      return;
    expr.walk([&](const Atom &atom) {
      if (atom.getKind() == Atom::Kind::Lookup)
        lookups[atom.getPosition()] = kUsed;
    });
  });

  auto place = [](MutableArrayRef<unsigned> positions, ArrayRef<Value> values,
                  SmallVectorImpl<Value> &list) {
    for (auto [position, value] : llvm::zip_equal(positions, values))
      if (position == kUsed)
        position = findOrAppend(list, value);
  };
  place(sources, from.sources, to.sources);
  place(lookups, from.lookups, to.lookups);
  return from.map.renumber(sources, lookups);
}

BoundMap BoundMap::getIdentity(Value tensor) {
  return {IndexMap::getIdentity(getDomain(tensor)), {tensor}};
}

/// Whether `bound` is sure to be compact. Maps of many pieces are dear to copy.
static bool isPlainlyCompact(const BoundMap &bound) {
  llvm::SmallDenseSet<Value, 8> used;
  for (const Piece &piece : bound.map.getPieces())
    if (piece.isSource())
      used.insert(bound.sources[piece.source]);
  return bound.lookups.empty() && used.size() == bound.sources.size();
}

BoundMap BoundMap::compact() const {
  if (isPlainlyCompact(*this))
    return *this;
  BoundMap result;
  result.map = rebind(*this, result);
  return result;
}

std::optional<BoundMap> BoundMap::then(const BoundMap &next,
                                       Value source) const {
  std::optional<BoundMap> compacted;
  const BoundMap &first =
      isPlainlyCompact(*this) ? *this : compacted.emplace(compact());
  unsigned position = llvm::find(first.sources, source) - first.sources.begin();
  if (position == first.sources.size())
    return first;
  BoundMap both{{}, first.sources, first.lookups};
  std::optional<IndexMap> composed =
      first.map.then(rebind(next, both), position);
  if (!composed)
    return std::nullopt;
  both.map = std::move(*composed);
  return isPlainlyCompact(both) ? std::move(both) : both.compact();
}

BoundMap
vtensor::composeMaps(BoundMap map,
                     function_ref<std::optional<BoundMap>(Value)> getMap) {
  // Working from the result towards the sources drops the pieces that are not
  // read before they count against the budget.
  llvm::SmallDenseSet<Value> opaque;
  while (true) {
    auto *source = llvm::find_if(
        map.sources, [&](Value value) { return !opaque.contains(value); });
    if (source == map.sources.end())
      return map;
    std::optional<BoundMap> next = getMap(*source);
    if (next)
      next = map.then(*next, *source);
    if (next)
      map = std::move(*next);
    else
      opaque.insert(*source);
  }
}

BoundMap vtensor::composeViews(Value tensor,
                               function_ref<bool(Operation *)> isTransparent) {
  return composeMaps(BoundMap::getIdentity(tensor),
                     [&](Value source) -> std::optional<BoundMap> {
                       auto view = source.getDefiningOp<ViewOp>();
                       if (!view || (isTransparent && !isTransparent(view)))
                         return std::nullopt;
                       return view.getBoundMap();
                     });
}

static Expr convert(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return Expr::dim(dim.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Expr lhs = convert(binary.getLHS()), rhs = convert(binary.getRHS());
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return lhs * rhs;
  case AffineExprKind::Mod:
    return lhs.mod(rhs);
  case AffineExprKind::FloorDiv:
    return lhs.floorDiv(rhs);
  case AffineExprKind::CeilDiv:
    return (lhs + rhs - 1).floorDiv(rhs);
  default:
    llvm_unreachable("not a binary expression");
  }
}

Coords vtensor::getCoords(AffineMap map) {
  return llvm::map_to_vector<4>(map.getResults(), convert);
}

bool vtensor::hasValidDivisors(AffineMap map) {
  bool valid = true;
  for (AffineExpr result : map.getResults())
    result.walk([&](AffineExpr expr) {
      auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
      if (!binary || expr.getKind() == AffineExprKind::Add ||
          expr.getKind() == AffineExprKind::Mul)
        return;
      auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
      valid &= divisor && divisor.getValue() > 0;
    });
  return valid;
}

std::optional<Expr> vtensor::getExpr(AffineMap map, ArrayRef<Expr> operands) {
  SmallVector<AffineExpr> dims(operands.size());
  bindDimsList(map.getContext(), MutableArrayRef(dims));
  map = map.replaceDimsAndSymbols(
      {}, ArrayRef(dims).drop_front(map.getNumDims()), dims.size(), 0);
  if (!hasValidDivisors(map))
    return std::nullopt;
  return getCoords(map).front().substitute(operands);
}
