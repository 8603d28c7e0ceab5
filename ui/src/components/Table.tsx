import type { ComponentChildren, JSX } from "preact";

interface Props<T> {
  columns: string[];
  rows: T[];
  /** Keeps a row, and the keyboard's place in it, while others come and go. */
  identify: (row: T) => string;
  /** What to say when there are no rows. */
  empty: ComponentChildren;
  children: (row: T) => ComponentChildren[];
}

/** In a narrow window each row becomes a block, with the columns' names beside its cells. */
export function Table<T>({ columns, rows, identify, empty, children }: Props<T>): JSX.Element {
  if (rows.length === 0) return <p class="quiet">{empty}</p>;
  return (
    <table>
      <thead>
        <tr>
          {columns.map((name) => (
            <th scope="col">{name}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={identify(row)}>
            {children(row).map((cell, at) => (
              <td data-column={columns[at]}>
                <div>{cell}</div>
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
