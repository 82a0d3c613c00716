import { expect, it } from "vitest";
import { type Loan, settle } from "./fees.js";

const hand = (daysLate: number): Loan => ({ tool: "hand", daysLate, value: 8000 });
const power = (daysLate: number, value: number): Loan => ({ tool: "power", daysLate, value });
const guest = (...loans: Loan[]) => settle({ member: false, loans });
const member = (...loans: Loan[]) => settle({ member: true, loans });

it("charges nothing within the days of grace, and every day once they are over", () => {
  expect(guest(hand(2)).total).toBe(0);
  expect(guest(hand(4)).total).toBe(200);
});

it("doubles the days after the first week", () => {
  expect(guest(hand(9)).total).toBe(550);
});

it("limits a fee to the tool's value, before the discount", () => {
  expect(guest(power(6, 800)).total).toBe(800);
  expect(member(power(6, 800)).total).toBe(600);
});

it("rounds a member's total down, once", () => {
  expect(member(hand(7)).total).toBe(262);
  expect(member(hand(7), hand(7)).total).toBe(525);
});

it("suspends on the sum before the discount", () => {
  expect(guest(power(30, 3000))).toEqual({ total: 3000, suspended: false });
  expect(member(power(30, 3200))).toEqual({ total: 2400, suspended: true });
});
