export type Loan = { tool: "hand" | "power"; daysLate: number; value: number };
export type Borrower = { member: boolean; loans: Loan[] };

const DAILY_RATE = { hand: 50, power: 200 };
const DAYS_OF_GRACE = 2;
const DAYS_AT_SINGLE_RATE = 7;
const MEMBERS_SHARE = 0.75;
const SUSPENDED_ABOVE = 3000;

function fee({ tool, daysLate, value }: Loan): number {
  if (daysLate <= DAYS_OF_GRACE) return 0;
  const doubledDays = Math.max(0, daysLate - DAYS_AT_SINGLE_RATE);
  return Math.min(value, DAILY_RATE[tool] * (daysLate + doubledDays));
}

export function settle({ member, loans }: Borrower): { total: number; suspended: boolean } {
  const sum = loans.reduce((soFar, loan) => soFar + fee(loan), 0);
  return { total: member ? Math.floor(sum * MEMBERS_SHARE) : sum, suspended: sum > SUSPENDED_ABOVE };
}
