import { readFileSync } from "node:fs";
import { settle } from "./fees.js";

console.log(JSON.stringify(settle(JSON.parse(readFileSync(0, "utf8")))));
