//===- Printer.cpp - Writing the notation of maps -------------------------===//
//
// Parsing what is printed gives back the same structure.
//
//===----------------------------------------------------------------------===//

#include "Polynomial.h"
#include "VTC/IndexMap/IndexMap.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"

#include <charconv>

using namespace vtc;
using llvm::raw_ostream;
using Kind = Atom::Kind;

/// Prints an operand of `*`, `floordiv` or `mod`.
static void printOperand(raw_ostream &os, const Expr &expr) {
  if (expr.asConstant() || asAtom(expr, Kind::Dim) ||
      asAtom(expr, Kind::Symbol) || asAtom(expr, Kind::Lookup))
    os << expr;
  else
    os << '(' << expr << ')';
}

static void printAtom(raw_ostream &os, const Atom &atom) {
  ArrayRef<Expr> operands = atom.getOperands();
  auto printInfix = [&](const char *separator) {
    llvm::interleave(
        operands, os, [&](const Expr &e) { printOperand(os, e); }, separator);
  };
  switch (atom.getKind()) {
  case Kind::Dim:
    os << 'd' << atom.getPosition();
    return;
  case Kind::Symbol:
    os << 's' << atom.getPosition();
    return;
  case Kind::FloorDiv:
    return printInfix(" floordiv ");
  case Kind::Mod:
    return printInfix(" mod ");
  case Kind::Product:
    return printInfix(" * ");
  case Kind::Lookup:
    os << "lookup" << atom.getPosition() << '<' << operands[0] << ">(";
    llvm::interleaveComma(operands.drop_front(), os);
    os << ')';
    return;
  }
}

void Expr::print(raw_ostream &os) const {
  if (terms.empty()) {
    os << constant;
    return;
  }
  for (auto [position, term] : llvm::enumerate(terms)) {
    bool isNegative = term.coefficient < 0;
    bool hasFactor = std::abs(term.coefficient) != 1;
    if (position > 0)
      os << (isNegative ? " - " : " + ");
    else if (isNegative)
      os << '-';
    if (hasFactor)
      os << std::abs(term.coefficient) << " * ";
    if (isDivision(term.atom) && (hasFactor || (position == 0 && isNegative)))
      printOperand(os, Expr(term.atom));
    else
      printAtom(os, term.atom);
  }
  if (constant != 0)
    os << (constant < 0 ? " - " : " + ") << std::abs(constant);
}

std::string Expr::str() const {
  std::string text;
  llvm::raw_string_ostream(text) << *this;
  return text;
}

namespace {
/// A condition as `subject >= limit`, or as `subject < limit`.
struct Comparison {
  explicit Comparison(const Expr &condition)
      : subject(getVaryingPart(condition)) {
    if (subject.asConstant())
      subject = condition - condition.getConstantTerm();
    isUpper = !subject.asConstant() && subject.getTerms()[0].coefficient < 0;
    limit = isUpper ? condition - subject + 1 : subject - condition;
    if (isUpper)
      subject = -subject;
  }

  Expr subject;
  Expr limit;
  bool isUpper;
};
} // namespace

static void printGuard(raw_ostream &os, ArrayRef<Expr> guard) {
  llvm::ListSeparator comma;
  while (!guard.empty()) {
    Comparison first(guard.consume_front());
    os << comma;
    if (!first.isUpper && !guard.empty()) {
      Comparison second(guard.front());
      if (second.isUpper && second.subject == first.subject) {
        guard = guard.drop_front();
        if (second.limit == first.limit + 1)
          os << first.subject << " == " << first.limit;
        else
          os << first.limit << " <= " << first.subject << " < " << second.limit;
        continue;
      }
    }
    os << first.subject << (first.isUpper ? " < " : " >= ") << first.limit;
  }
}

static void printFill(raw_ostream &os, const FillValue &fill) {
  if (const int64_t *integer = std::get_if<int64_t>(&fill)) {
    os << *integer;
    return;
  }
  // The shortest text that reads back as the same number, and not as an
  // integer.
  char buffer[32];
  char *end =
      std::to_chars(buffer, std::end(buffer), std::get<double>(fill)).ptr;
  llvm::StringRef text(buffer, end - buffer);
  os << text << (text.find_first_of(".en") == text.npos ? ".0" : "");
}

void IndexMap::print(raw_ostream &os, bool withDomain) const {
  os << '(';
  llvm::interleaveComma(llvm::seq(getRank()), os, [&](unsigned dim) {
    os << 'd' << dim;
    if (withDomain)
      os << " < " << domain.getExtents()[dim];
  });
  os << ") -> ";

  llvm::ListSeparator semicolon("; ");
  for (const Piece &piece : pieces) {
    os << semicolon;
    switch (piece.kind) {
    case Piece::Kind::Source:
      os << "src" << piece.source << '(';
      llvm::interleaveComma(piece.coords, os);
      os << ')';
      break;
    case Piece::Kind::Fill:
      printFill(os << "fill ", piece.fill);
      break;
    case Piece::Kind::Skip:
      os << "skip";
      break;
    }
    if (!piece.guard.empty())
      printGuard(os << " if ", piece.guard);
  }
}

std::string IndexMap::str(bool withDomain) const {
  std::string text;
  llvm::raw_string_ostream os(text);
  print(os, withDomain);
  return text;
}
