#include "profile/read/csv.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace fusewright {
namespace {

std::vector<double> values_in(std::string_view text) {
  CsvReader csv =
      *CsvReader::open(text, [](const CsvReader& header) { return header.column({"value"}) >= 0; });
  csv.learn_number_style({1});
  std::vector<double> values;
  while (csv.next()) values.push_back(csv.number(1).value_or(-1));
  return values;
}

TEST(Csv, NumbersReadAlikeInEveryLocale) {
  for (const char* text :
       {"Name,Value\na,1234\nb,0.5\nc,1234567.25\nd,n/a",
        "Name,Value\na,\"1,234\"\nb,0.5\nc,\"1,234,567.25\"\nd,\n",
        "Name;Value\r\na;1.234\r\nb;0,5\r\nc;1.234.567,25\r\n;\r\nd;-\r\n",
        "Name\tValue\na\t1 234\nb\t5,0E-01\nc\t1\u202F234\u202F567,25\nd\t\n",
        "a \"log, line\nName,Value\na,1'234\n==PROF== \"x\nName,Value\nb,.5\nc,\"12,34,567.25\"\nd,\n"}) {
    EXPECT_EQ(values_in(text), (std::vector<double>{1234, 0.5, 1234567.25, -1})) << text;
  }
}

TEST(Csv, WhatCannotBeKnownIsNotGuessed) {
  EXPECT_THROW(values_in("Name;Value\na;1,234\nb;7\n"), Error);
  EXPECT_THROW(values_in("Name;Value\na;1.000\nb;1.000.000\nc;0.5\n"), Error);
  EXPECT_THROW(values_in("Name,Value\na,fast\n"), Error);
}

TEST(Csv, UnitsBecomeBaseUnits) {
  const std::pair<const char*, double> scales[] = {
      {"usecond", 1e3},      {"ms", 1e6},      {"Kbyte/block", 1e3}, {"Tbyte/s", 1e12},
      {"Gbyte/second", 1e9}, {"byte/ns", 1e9}, {"KiB", 1024},        {"%", 1},
      {"block", 1}};
  for (const auto& [unit, scale] : scales) EXPECT_DOUBLE_EQ(unit_scale(unit), scale) << unit;
}

}  // namespace
}  // namespace fusewright
