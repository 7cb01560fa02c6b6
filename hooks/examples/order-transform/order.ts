import { readFile } from "node:fs/promises";
import type { Transform } from "../../openclaw";

interface Order {
  id: number;
  email: string;
  cents: number;
}

const euros = new Intl.NumberFormat("en-GB", { style: "currency", currency: "EUR" });

const transform: Transform<Order> = async ({ payload }) => {
  const accounts = JSON.parse(await readFile(new URL("data/accounts.json", import.meta.url), "utf8"));
  const account = accounts[payload.email.toLowerCase().split("@")[1]];
  if (!account) return null;

  const total = euros.format(payload.cents / 100);
  return {
    message: `${account.company} ordered for ${total} (order ${payload.id}). Their account manager is ${account.manager}.`,
  };
};

export default transform;
